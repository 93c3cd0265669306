/* Parsed by precedence climbing into terms in postfix order. */
#include "timeline/filter/formula.h"

#include "base/mem.h"
#include "timeline/filter/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TERMS = 256, MOST_NESTING = 32 };

enum operation {
    NUMBER,
    OPERAND,
    NEGATE, /* the first that takes one */
    ABS,
    TRUTH,
    NOT,
    OR, /* the first that takes two */
    AND,
    AT_MOST,
    AT_LEAST,
    EQUAL,
    UNEQUAL,
    BELOW,
    ABOVE,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    LEAST,
    GREATEST
};

enum precedence { OF_OR = 1, OF_AND, OF_NOT, OF_COMPARISON, OF_SUM, OF_PRODUCT, OF_SIGN };

struct term {
    enum operation operation;
    uint32_t operand;
    double number;
};

struct cox_formula {
    size_t count;
    struct term terms[MOST_TERMS];
};

struct parser {
    struct cox_scan *scan;
    struct cox_aggregate *owner;
    struct cox_formula *formula;
    int nesting;
};

static const struct infix {
    const char *text;
    enum operation operation;
    enum precedence precedence;
} infixes[] = {{"or", OR, OF_OR},
               {"and", AND, OF_AND},
               {"<=", AT_MOST, OF_COMPARISON},
               {">=", AT_LEAST, OF_COMPARISON},
               {"==", EQUAL, OF_COMPARISON},
               {"!=", UNEQUAL, OF_COMPARISON},
               {"<", BELOW, OF_COMPARISON},
               {">", ABOVE, OF_COMPARISON},
               {"+", ADD, OF_SUM},
               {"-", SUBTRACT, OF_SUM},
               {"*", MULTIPLY, OF_PRODUCT},
               {"/", DIVIDE, OF_PRODUCT}};

static int parse(struct parser *parser, enum precedence least);

static int exceed(struct parser *parser, int limit, const char *what)
{
    cox_fail(parser->scan->err, EINVAL, "a formula has at most %d %s", limit, what);
    return cox_scan_place_error(parser->scan);
}

static int add_term(struct parser *parser, struct term term)
{
    if (parser->formula->count == MOST_TERMS)
        return exceed(parser, MOST_TERMS, "terms");
    parser->formula->terms[parser->formula->count++] = term;
    return 0;
}

static int add(struct parser *parser, enum operation operation)
{
    return add_term(parser, (struct term){.operation = operation});
}

/* Make a truth of what was parsed last. */
static int add_truth(struct parser *parser)
{
    const struct term *last = &parser->formula->terms[parser->formula->count - 1];
    bool is_truth = last->operation == OPERAND
                        ? parser->owner->operands[last->operand].values != NULL
                        : last->operation >= TRUTH && last->operation <= ABOVE;
    return is_truth ? 0 : add(parser, TRUTH);
}

/* It takes what `operand` holds. */
static int add_operand(struct parser *parser, struct cox_operand operand)
{
    struct cox_aggregate *owner = parser->owner;
    uint32_t index = 0;
    while (index < owner->operand_count && (operand.values || owner->operands[index].values ||
                                            strcmp(owner->operands[index].type, operand.type) != 0))
        index++;
    if (index == owner->operand_count && index < COX_MOST_OPERANDS) {
        owner->operands[owner->operand_count++] = operand;
    } else {
        free(operand.type);
        cox_patterns_destroy(operand.values);
    }
    if (index == COX_MOST_OPERANDS)
        return exceed(parser, COX_MOST_OPERANDS, "names");
    return add_term(parser, (struct term){.operation = OPERAND, .operand = index});
}

static int expect(struct parser *parser, const char *symbol, const char *what)
{
    return cox_scan_symbol(parser->scan, symbol) ? 0 : cox_scan_expected(parser->scan, what);
}

/* A name, with the values that follow if it is compared as a state. */
static int parse_name(struct parser *parser)
{
    struct cox_scan *scan = parser->scan;
    const char *what = "a name or a number";
    if (cox_scan_sees(scan, "where") || cox_scan_sees(scan, "by") || cox_scan_sees(scan, "as") ||
        cox_scan_sees(scan, "and") || cox_scan_sees(scan, "or"))
        return cox_scan_expected(scan, what);
    struct cox_operand operand = {.type = cox_scan_word(scan, COX_WORD_NAME, what)};
    if (!operand.type)
        return -1;
    const char *after_name = scan->at;
    bool differs = cox_scan_symbol(scan, "!=");
    if (!(differs || cox_scan_symbol(scan, "==")) || cox_scan_ends(scan) ||
        strchr("0123456789.-(", *scan->at)) {
        scan->at = after_name;
        return add_operand(parser, operand);
    }
    operand.differs = differs;
    operand.values = cox_patterns_create(COX_OF_VALUES);
    int result = 0;
    while ((result = cox_patterns_scan(operand.values, scan, COX_WORD_VALUE)) == 0 &&
           *scan->at == ',' && scan->at[1] != ' ')
        scan->at++;
    return add_operand(parser, operand) < 0 ? -1 : result;
}

static int parse_rate(struct parser *parser)
{
    char *name = cox_scan_word(parser->scan, COX_WORD_NAME, "a variable");
    if (!name)
        return -1;
    struct cox_operand operand = {.type = cox_strdupf("rate(%s)", name), .is_rate = true};
    free(name);
    return add_operand(parser, operand) < 0 ? -1 : expect(parser, ")", "a ) after one variable");
}

static int parse_call(struct parser *parser, enum operation operation)
{
    if (parse(parser, OF_OR) < 0 ||
        (operation != ABS && (expect(parser, ",", "a comma") < 0 || parse(parser, OF_OR) < 0)))
        return -1;
    return expect(parser, ")", "a )") < 0 ? -1 : add(parser, operation);
}

static int parse_number(struct parser *parser)
{
    char *end = NULL;
    double number = strtod(parser->scan->at, &end);
    if (!isfinite(number) || (cox_scan_is_name_byte(*end) && *end != '-'))
        return cox_scan_expected(parser->scan, "a number, or a name in quotes");
    parser->scan->at = end;
    return add_term(parser, (struct term){.operation = NUMBER, .number = number});
}

static int parse_prefixed(struct parser *parser)
{
    struct cox_scan *scan = parser->scan;
    if (cox_scan_keyword(scan, "not"))
        return parse(parser, OF_NOT) < 0 || add_truth(parser) < 0 ? -1 : add(parser, NOT);
    if (cox_scan_symbol(scan, "-"))
        return parse(parser, OF_SIGN) < 0 ? -1 : add(parser, NEGATE);
    if (cox_scan_symbol(scan, "("))
        return parse(parser, OF_OR) < 0 ? -1 : expect(parser, ")", "a )");
    if (cox_scan_symbol(scan, "rate("))
        return parse_rate(parser);
    if (cox_scan_symbol(scan, "abs("))
        return parse_call(parser, ABS);
    if (cox_scan_symbol(scan, "min("))
        return parse_call(parser, LEAST);
    if (cox_scan_symbol(scan, "max("))
        return parse_call(parser, GREATEST);
    if (isdigit((unsigned char)scan->at[*scan->at == '.']))
        return parse_number(parser);
    return parse_name(parser);
}

static const struct infix *take_infix(struct cox_scan *scan, enum precedence least)
{
    for (const struct infix *infix = infixes; infix < infixes + COX_COUNT(infixes); infix++) {
        if (infix->precedence >= least &&
            (infix->precedence < OF_NOT ? cox_scan_keyword : cox_scan_symbol)(scan, infix->text))
            return infix;
    }
    return NULL;
}

static int parse(struct parser *parser, enum precedence least)
{
    if (parser->nesting++ == MOST_NESTING)
        return exceed(parser, MOST_NESTING, "levels");
    if (parse_prefixed(parser) < 0)
        return -1;
    for (const struct infix *infix; (infix = take_infix(parser->scan, least));) {
        bool logical = infix->precedence < OF_NOT;
        if ((logical && add_truth(parser) < 0) || parse(parser, infix->precedence + 1) < 0 ||
            (logical && add_truth(parser) < 0) || add(parser, infix->operation) < 0)
            return -1;
    }
    parser->nesting--;
    return *parser->scan->at == '=' ? cox_scan_expected(parser->scan, "== to compare") : 0;
}

struct cox_formula *cox_formula_scan(struct cox_scan *scan, struct cox_aggregate *owner,
                                     bool is_condition)
{
    struct parser parser = {scan, owner, cox_alloc(1, sizeof(struct cox_formula)), 0};
    if (parse(&parser, OF_OR) == 0 && (!is_condition || add_truth(&parser) == 0))
        return parser.formula;
    free(parser.formula);
    return NULL;
}

bool cox_formula_is_plain(const struct cox_formula *formula)
{
    return formula && formula->count == 1 && formula->terms[0].operation == OPERAND;
}

static double apply(enum operation operation, double a, double b)
{
    switch (operation) {
    case NEGATE:
        return 0 - b;
    case ABS:
        return fabs(b);
    case TRUTH:
        return b != 0;
    case NOT:
        return 1 - b;
    case OR:
        return a + b - a * b;
    case AT_MOST:
        return a <= b;
    case AT_LEAST:
        return a >= b;
    case EQUAL:
        return a == b;
    case UNEQUAL:
        return a != b;
    case BELOW:
        return a < b;
    case ABOVE:
        return a > b;
    case ADD:
        return a + b;
    case SUBTRACT:
        return a - b;
    case DIVIDE:
        return a / b;
    case LEAST:
        return COX_MIN(a, b);
    case GREATEST:
        return COX_MAX(a, b);
    default: /* AND and MULTIPLY */
        return a * b;
    }
}

double cox_formula_work_out(const struct cox_formula *formula, const double *operands)
{
    double stack[MOST_TERMS];
    double top = 0;
    size_t depth = 0;
    for (const struct term *term = formula->terms; term < formula->terms + formula->count; term++) {
        if (term->operation < NEGATE) {
            stack[depth++] = top;
            top = term->operation == NUMBER ? term->number : operands[term->operand];
        } else {
            top = apply(term->operation, term->operation >= OR && depth ? stack[--depth] : 0, top);
        }
        if (!isfinite(top))
            return NAN;
    }
    return top;
}
