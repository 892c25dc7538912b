#!/bin/sh
# Arguments: instance, seed, cap, x, y, mode and perhaps depth.
sleep 0.03
steps=$(( ($4 - 40) * ($4 - 40) + $5 * 10 + ${7:-0} + $2 % 7 + $1 * 20 ))
[ "$3" -gt 0 ] && [ "$3" -lt $steps ] && steps=$3
echo "size: $(( $4 + $5 ))"
echo "steps: $steps"
