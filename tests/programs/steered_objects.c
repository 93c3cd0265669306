/* Objects for tests/test_balance.py, with no MPI. All start on rank 0. Each argument is NAME=NUMBER
 * for one of `settings`, and the action `set` changes those too. */
#include <cox.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MOST_OBJECTS = 1000000, BLOCK = 50000, PERIOD = 251 };

static struct {
    const char *name;
    int64_t value;
} settings[] = {
    {"count", 12},
    {"big", 0},         /* the bytes of each third object; the others have their id's worth, or 0 */
    {"heavy", 0},       /* so many of the first objects cost four times as much */
    {"burn", 0},        /* really work for their cost, which is otherwise only stated */
    {"above", 0},       /* the threshold, in percent */
    {"aloof", -1},      /* the rank that takes no objects */
    {"twin", -1},       /* the object that rank 1 claims too */
    {"bad_pack", -1},   /* objects with an id that leaves this remainder by 4 fail half way */
    {"bad_unpack", -1}, /* likewise */
    {"deserter", -1},   /* the rank that ends in its second unpack; the rest then end too */
    {"stall", 0},       /* wait in the middle of a big object for the file `go` */
    {"stop", 0},
};

static int *owners;
static bool *here;

static int64_t *setting(const char *name)
{
    for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
        if (strcmp(settings[i].name, name) == 0)
            return &settings[i].value;
    abort();
}

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "rank %d: %s: %s\n", cox_rank(), what, cox_last_error());
        exit(1);
    }
}

static size_t size_of(int64_t id)
{
    return (size_t)(id % 3 == 0 && *setting("big") ? *setting("big") + id : id % 100);
}

/* A block of the object's bytes, which count round and round from its id. */
static const char *bytes_of(int64_t id, size_t offset)
{
    static char pattern[PERIOD + BLOCK];
    for (size_t i = pattern[1] ? sizeof(pattern) : 0; i < sizeof(pattern); i++)
        pattern[i] = (char)(i % PERIOD);
    return &pattern[(offset + (size_t)id) % PERIOD];
}

static void stall(void)
{
    FILE *file = fopen("stalled", "w");
    require(file && fputs("yes", file) >= 0 && fclose(file) == 0, "stalled");
    while (access("go", F_OK) < 0)
        usleep(10000);
}

static int pack(void *user, int64_t id)
{
    require(user == settings && here[id], "packing what is not here");
    require(cox_object_add(MOST_OBJECTS) < 0 && cox_unpack(NULL, 0) < 0, "allowed inside pack");
    for (size_t done = 0, size = size_of(id); done < size; done += BLOCK) {
        size_t part = size - done < BLOCK ? size - done : BLOCK;
        if (cox_pack(bytes_of(id, done), part) < 0 ||
            (done > size / 2 && id % 4 == *setting("bad_pack")))
            return -1;
        if (done > size / 2 && *setting("stall"))
            stall();
    }
    return id % 4 == *setting("bad_pack");
}

static int unpack(void *user, int64_t id, size_t size)
{
    static char block[BLOCK];
    static int calls;
    require(user == settings && !here[id] && size == size_of(id), "unpacking the wrong thing");
    if (cox_rank() == *setting("deserter") && ++calls == 2)
        exit(0);
    if (id % 4 == *setting("bad_unpack"))
        return -1;
    for (size_t done = 0; done < size; done += BLOCK) {
        size_t part = size - done < BLOCK ? size - done : BLOCK;
        require(cox_unpack(block, part) == 0 && memcmp(block, bytes_of(id, done), part) == 0,
                "wrong bytes");
    }
    require(cox_unpack(block, 1) < 0, "a byte too many");
    here[id] = true;
    return 0;
}

static void moved(void *user, int64_t id, int from, int to)
{
    require(user == settings && owners[id] == from, "moved from the wrong rank");
    require(here[id] == (from == cox_rank() || to == cox_rank()), "moved without a copy");
    here[id] = to == cox_rank();
    owners[id] = to;
}

/* As JSON: the objects that are here, and who this rank takes to own each, if it is told. */
static void print_census(FILE *out)
{
    fprintf(out, "{\"rank\": %d, \"here\": [", cox_rank());
    for (int64_t id = 0, shown = 0; id < *setting("count"); id++)
        if (here[id])
            fprintf(out, "%s%" PRId64, shown++ ? "," : "", id);
    fputs("], \"owners\": [", out);
    for (int64_t id = 0; cox_rank() != *setting("aloof") && id < *setting("count"); id++)
        fprintf(out, "%s%d", id ? "," : "", owners[id]);
    fputs("]}\n", out);
}

static void census(void *user)
{
    (void)user;
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    print_census(out);
    fclose(out);
    cox_reply(text);
    free(text);
}

static void set(void *user)
{
    (void)user;
    *setting(cox_arg_text("name")) = cox_arg_int("value");
}

static void work(int64_t id, int units)
{
    if (!*setting("burn")) {
        cox_object_cost(id, units * 1e-3);
        return;
    }
    cox_object_begin(id);
    for (volatile int i = 0; i < units * 20000; i++)
        continue;
    usleep(id == 0 ? 5000 : 0); /* as if another process had the core, which must not count */
    cox_object_end();
}

/* Many are added and removed first, so that the table has had to grow and to close gaps. */
static void add_objects(void)
{
    require(cox_object_add(0) < 0, "an object before cox_objects");
    require(cox_objects(pack, unpack, moved, settings) == 0, "cox_objects");
    int64_t count = cox_rank() == 0 ? *setting("count") : 0;
    for (int64_t id = 1000 + count; id-- > 0;)
        require(cox_object_add(id) == 0, "add");
    for (int64_t id = 0; id < 1000 + count; id++) {
        if (id < count || (cox_rank() == 1 && id == *setting("twin")))
            here[id] = true;
        else
            require(cox_object_remove(id) == 0, "remove");
    }
    require(cox_object_remove(count + 999) < 0 && cox_object_add(-1) < 0, "a wrong id");
    require(!count || cox_object_add(0) < 0, "an id twice");
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        const char *name = strsep(&argv[i], "=");
        *setting(name) = strtoll(argv[i], NULL, 10);
    }
    owners = calloc(MOST_OBJECTS, sizeof(*owners));
    here = calloc(MOST_OBJECTS, sizeof(*here));
    if (!cox_init())
        *setting("stop") = 1;
    cox_action("census", NULL, census, NULL);
    cox_action("set", "name: text, value: int", set, NULL);
    if (cox_rank() != *setting("aloof"))
        add_objects();
    require(cox_balance_above((double)*setting("above") / 100) == 0, "the threshold");
    bool are_many = *setting("count") > 1000; /* and so neither timed nor listed */
    do {
        for (int64_t id = 0; !are_many && id < *setting("count"); id++)
            if (here[id])
                work(id, id < *setting("heavy") ? 4 : 1);
        if (cox_step() && *setting("deserter") >= 0)
            break;
        usleep(4000);
    } while (!*setting("stop"));
    if (!are_many)
        print_census(stdout);
    cox_finish();
    return 0;
}
