#!/bin/sh
# The area under the square root from 0 to 1, which is 2/3. Each cell of the mesh is a task, and
# those whose error is large are split. PAUSE, in seconds, stands for the cost of a real cell.
#
#     cox submit -J refine ./refine.sh [PAUSE]
#     cox show refine; cox attr get --job refine error; cox steer refine tolerance=1e-5
set -eu

if [ "${1-}" = cell ]; then # PAUSE FROM TO: print the ends, the area and its error
    sleep "$2"
    exec awk -v a="$3" -v b="$4" '
        function area(n, i, sum) {
            for (i = 0.5; i < n; i++) sum += sqrt(a + i * (b - a) / n)
            return sum * (b - a) / n
        }
        BEGIN { printf "%s %s %.17g %.17g\n", a, b, area(16), area(8) - area(16) }'
fi

pause=${1:-0}
cox param tolerance 1e-3 --min 1e-8 --max 1 >/dev/null
kept='' new='0 1'
while [ -n "$new" ]; do
    ids=$(echo "$new" | while read -r from to; do
        cox spawn --capture -J "$from to $to" "$0" cell "$pause" "$from" "$to"
    done)
    # shellcheck disable=SC2086 # a word for each id
    cells=$(cox result $ids && printf %s "$kept")

    error=$(echo "$cells" | awk '{ sum += $4 } END { print sum }')
    cox attr set error "$error"
    cox series error "$error"
    cox step
    share=$(echo "$cells" | awk -v all="$(cox param tolerance)" 'END { print all / NR }')
    kept=$(echo "$cells" | awk -v share="$share" '$4 <= share')
    new=$(echo "$cells" | awk -v share="$share" -v OFMT=%.17g '
        $4 > share { print $1, ($1 + $2) / 2; print ($1 + $2) / 2, $2 }')
done

echo "$cells" | awk -v tolerance="$(cox param tolerance)" '
    { sum += $3 }
    END {
        printf "area %.9f from %d cells, off by %.1e\n", sum, NR, sum - 2 / 3
        exit sum - 2 / 3 > tolerance
    }'
