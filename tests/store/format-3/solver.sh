#!/bin/sh
# Arguments: t, T, the number of steps, seed and instance.
sleep 0.03
for step in $(seq "$3"); do
    echo "step $step: $(( ($1 - 40) * ($1 - 40) + $2 + $4 % 7 + $5 * 20 + 90 / step ))"
done
