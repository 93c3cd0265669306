/* An integer below 2^53 and a power of ten up to 10^22 are both exact as doubles, so their quotient
 * is rounded once, as the decimal itself would be. Everything else goes to the C library. */
#include "timeline/decimal.h"

#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DIGITS = 19, MOST_QUICK_DECIMALS = 15 };

#define EXACT_INTEGERS 0x1p53

const double cox_powers_of_ten[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                    1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                    1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool parse_slowly(const char *text, size_t size, double *number)
{
    char copy[COX_DECIMAL_BYTES];
    if (!size || size >= sizeof(copy) || (unsigned char)*text <= ' ')
        return false;
    memcpy(copy, text, size);
    copy[size] = '\0';
    char *end = NULL;
    *number = strtod(copy, &end);
    return end == copy + size;
}

/* Take in four digits at once, for as long as there are four. */
static inline const char *take_digits(const char *at, const char *end, uint64_t *number)
{
    uint64_t digits = *number;
    for (uint32_t four = 0; end - at >= 4; at += 4) {
        memcpy(&four, at, sizeof(four));
        four = le32toh(four) ^ 0x30303030U;
        if ((four | (four + 0x06060606U)) & 0xf0f0f0f0U)
            break;
        four = (four * 10 + (four >> 8)) & 0x00ff00ffU;
        digits = digits * 10000 + ((four * 100 + (four >> 16)) & 0xffff);
    }
    for (unsigned digit = 0; at < end && (digit = (unsigned)(*at - '0')) < 10; at++)
        digits = digits * 10 + digit;
    *number = digits;
    return at;
}

bool cox_decimal_parse(const char *text, size_t size, double *number)
{
    const char *end = text + size;
    bool negative = size && *text == '-';
    uint64_t digits = 0;
    const char *at = take_digits(text + negative, end, &digits);
    ptrdiff_t count = at - text - negative;
    ptrdiff_t decimals = 0;
    if (at < end && *at == '.') {
        const char *fraction = at + 1;
        at = take_digits(fraction, end, &digits);
        decimals = at - fraction;
    }
    if (at < end || count + decimals == 0 || count + decimals > MOST_DIGITS)
        return parse_slowly(text, size, number);
    for (; digits > (uint64_t)EXACT_INTEGERS && decimals && digits % 10 == 0; decimals--)
        digits /= 10;
    if (digits > (uint64_t)EXACT_INTEGERS)
        return parse_slowly(text, size, number);
    double value = (double)(int64_t)digits / cox_powers_of_ten[decimals];
    *number = negative ? -value : value;
    return true;
}

static inline void write_digits(char *out, uint64_t number, int count)
{
    static const char pairs[] =
        "0001020304050607080910111213141516171819202122232425262728293031323"
        "3343536373839404142434445464748495051525354555657585960616263646566"
        "676869707172737475767778798081828384858687888990919293949596979899";
    for (; count >= 2; count -= 2, number /= 100)
        memcpy(out + count - 2, pairs + number % 100 * 2, 2);
    if (count)
        *out = (char)('0' + number);
}

char *cox_decimal_whole(char *out, uint64_t number)
{
    int count = 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        count++;
    write_digits(out, number, count);
    return out + count;
}

char *cox_decimal_fixed(char *out, double number, int decimals)
{
    double size = fabs(number);
    if (size < EXACT_INTEGERS && decimals <= MOST_QUICK_DECIMALS) {
        int64_t whole = (int64_t)size;
        double scaled = (size - (double)whole) * cox_powers_of_ten[decimals];
        int64_t fraction = (int64_t)scaled;
        double rest = scaled - (double)fraction;
        /* Only the product is inexact, and that matters only beside a tie. */
        if (fabs(rest - 0.5) > scaled * 0x1p-52) {
            fraction += rest > 0.5;
            if (fraction == (int64_t)cox_powers_of_ten[decimals]) {
                whole++;
                fraction = 0;
            }
            *out = '-';
            out = cox_decimal_whole(out + (signbit(number) != 0), (uint64_t)whole);
            *out = '.';
            write_digits(out + 1, (uint64_t)fraction, decimals);
            return decimals ? out + 1 + decimals : out;
        }
    }
    return out + snprintf(out, COX_DECIMAL_BYTES, "%.*f", decimals, number);
}

char *cox_decimal_exact(char *out, double number)
{
    for (int decimals = 0; decimals <= MOST_QUICK_DECIMALS; decimals += 3) {
        double scale = cox_powers_of_ten[decimals];
        double scaled = fabs(number) * scale;
        if (!(scaled < EXACT_INTEGERS / 4))
            break;
        if ((double)(int64_t)(scaled + 0.5) / scale != fabs(number))
            continue;
        out = cox_decimal_fixed(out, number, decimals);
        while (decimals && out[-1] == '0')
            out--;
        return out - (out[-1] == '.');
    }
    int size = 0;
    for (int digits = 15; digits <= 17; digits++) {
        size = snprintf(out, COX_DECIMAL_BYTES, "%.*g", digits, number);
        if (strtod(out, NULL) == number)
            break;
    }
    return out + size;
}
