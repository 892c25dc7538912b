import time


def solve(calibration, instance, seed):
    time.sleep(0.02)
    if calibration["n"] > 60:
        raise ValueError("n is too large")
    return instance * abs(calibration["x"] - 0.3) + seed % 10 / 100 - calibration.get("fast", 0)
