/* picture.h - puts the ranks' drawings of one view together, in the form that a viewer gets. */
#ifndef COX_PUBLISH_PICTURE_H
#define COX_PUBLISH_PICTURE_H

#include "base/json.h"
#include "keeper/steer/board.h"

enum { COX_SHOWN_PARTICLES = 50000 };

/* Zeroed but for its first two fields, it is empty. */
struct cox_picture {
    bool of_particles;
    size_t most_values; /* or particles */

    struct cox_buf heads, ranks, contents;
    int64_t lowest_step, step;
    uint64_t total, in_view; /* of particles */
    uint32_t missing;
    bool is_rough;
};

/* How many bytes follow the drawing, without padding. */
uint64_t cox_drawing_size(const struct cox_board_drawing *drawing, bool of_particles);

/* False if it makes no sense, or there is no room for all of it. */
bool cox_picture_add(struct cox_picture *picture, uint32_t rank, int64_t step,
                     const struct cox_board_drawing *drawing, const char *contents);
/* Widen `bounds` to hold everything. */
void cox_picture_measure(const struct cox_picture *picture, double bounds[4]);
uint64_t cox_picture_checksum(const struct cox_picture *picture);
/* All but its `name`. `bits` is 8 or 32. */
json_t *cox_picture_render(const struct cox_picture *picture, const double bounds[4], int bits);
void cox_picture_clear(struct cox_picture *picture);

#endif
