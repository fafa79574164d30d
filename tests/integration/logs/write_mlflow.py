"""Has MLflow write three runs into its default store, and writes the true losses to truth.csv."""

import math
import os

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)

import mlflow

losses = {step: 2 + 3 / math.sqrt(step) for step in range(1, 11)}
with open("truth.csv", "w") as file:
    file.write("step,loss\n" + "".join(f"{step},{loss!r}\n" for step, loss in losses.items()))

for name, last in {"right": losses[10], "nan": math.nan, "infinite": math.inf}.items():
    with mlflow.start_run(run_name=name):
        for step, loss in {**losses, 10: last}.items():
            mlflow.log_metrics({"train/loss": loss, "seconds": 0.1 * step}, step=step)
