#!/bin/sh
# Four ranks at a leisurely pace, on the one CPU that the job holds.
mpirun --oversubscribe -n 4 ./jacobi --pause-ms 20 --steps 25000
