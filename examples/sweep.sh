#!/bin/sh
# How far does a ball fly through air? One task for each row of sweep.csv:
#
#     cox submit --sweep sweep.csv sweep.sh '{angle}' '{speed}'
#
# A task also finds its row in variables, which serve when there are no arguments.
set -eu
angle=${1:-${COX_VALUE_angle:?give an angle in degrees and a speed in m/s}}
speed=${2:-${COX_VALUE_speed:?give a speed in m/s as well}}

LC_ALL=C awk -v angle="$angle" -v speed="$speed" 'BEGIN {
    gravity = 9.81; drag = 0.005; dt = 0.0001
    radians = angle * atan2(0, -1) / 180
    vx = speed * cos(radians); vy = speed * sin(radians)
    while (y >= 0) {
        v = sqrt(vx * vx + vy * vy)
        vx -= drag * v * vx * dt
        vy -= (drag * v * vy + gravity) * dt
        x += vx * dt; y += vy * dt; t += dt
    }
    printf "%s degrees at %s m/s: %.1f m in %.2f s\n", angle, speed, x, t
}'
