"""The whole study runs inside one ServerApp, so Ray starts once and its actors stay warm."""

import json
import math
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from peer import client, data, models
from peer.task import TEST, VALIDATION, Leader, Task


class OutOfTime(Exception):
    pass


class StrictFedAvg(FedAvg):
    """Flower would carry on without a failed site, and the time would mean nothing."""

    def aggregate_train(self, server_round: int, replies: list[Message]) -> Any:
        for reply in replies:
            if reply.has_error():
                raise RuntimeError(reply.error.reason)
        return super().aggregate_train(server_round, replies)


class Study:
    def __init__(self, folder: Path, task: Task, grid: Grid) -> None:
        self.folder, self.task, self.grid = folder, task, grid
        self.started = float(os.environ["PEER_STARTED"])
        torch.manual_seed(0)
        self.model = models.build(task, data.count_classes(folder), pretrained=True).eval()
        self.first_weights = ArrayRecord(self.model.state_dict())
        self.leaders: list[tuple[float, float, ArrayRecord]] = []
        self.trials: list[dict[str, Any]] = []

    def seconds(self) -> float:
        return time.time() - self.started

    def run(self) -> dict[str, Any]:
        if self.task.space:
            self.search()
        else:
            self.train(self.task.settings, self.task.rounds)
        # The test images are first seen here, after every choice has been made.
        leaders = self.leaders if self.task.space else self.leaders[-1:]
        return {
            "seconds": self.seconds(),
            "leaders": [Leader(*facts, self.accuracy(arrays, TEST)) for *facts, arrays in leaders],
            "trials": self.trials,
            "weights": sum(parameter.numel() for parameter in self.model.parameters()),
        }

    def search(self) -> None:
        import optuna

        task = self.task

        def objective(trial: optuna.Trial) -> float:
            drawn = {
                name: trial.suggest_float(name, *values, log=True)
                if isinstance(values[0], float)
                else trial.suggest_categorical(name, values)
                for name, values in task.space.items()
            }

            def report(round_: int, accuracy: float) -> None:
                trial.report(accuracy, round_)
                if round_ < task.rounds and trial.should_prune():
                    raise optuna.TrialPruned
                if round_ < task.rounds and self.seconds() > task.search_share * task.budget:
                    raise OutOfTime

            return self.train(task.settings | drawn, task.rounds, report)

        # Optuna's defaults would wait for ten trials before modelling and five before pruning.
        study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=3, seed=0),
            pruner=optuna.pruners.MedianPruner(1, n_warmup_steps=math.ceil(task.rounds / 4)),
        )
        study.enqueue_trial({name: task.settings[name] for name in task.space})
        with suppress(OutOfTime):
            study.optimize(objective, timeout=task.search_share * task.budget - self.seconds())
        if task.search_share < 1:
            best = self.trials[study.best_trial.number]
            rounds = int((task.budget - self.seconds()) / best["seconds_per_round"])
            self.train(best["settings"], max(rounds, 1))

    def train(self, settings: dict[str, Any], rounds: int, report: Any = None) -> float:
        """The best validation accuracy. The server validates, which saves an exchange a round."""
        record = {"settings": settings, "accuracies": []}
        self.trials.append(record)
        times = []

        def validate(round_: int, arrays: ArrayRecord) -> None:
            if not round_ or (round_ % self.task.validate_every and round_ < rounds):
                return
            record["accuracies"].append(accuracy := self.accuracy(arrays, VALIDATION))
            times.append(self.seconds())
            if len(times) > 1:  # The first round may include starting the actors.
                record["seconds_per_round"] = (times[-1] - times[0]) / (round_ - 1)
            if not self.leaders or accuracy > self.leaders[-1][1]:
                self.leaders.append((self.seconds(), accuracy, arrays))
            if report:
                report(round_, accuracy)

        sites = self.task.sites
        strategy = StrictFedAvg(
            fraction_evaluate=0, min_train_nodes=sites, min_available_nodes=sites
        )
        config = ConfigRecord(settings | {"folder": str(self.folder), "rounds": rounds})
        strategy.start(
            self.grid, self.first_weights, rounds, train_config=config, evaluate_fn=validate
        )
        return max(record["accuracies"])

    @torch.inference_mode()
    def accuracy(self, arrays: ArrayRecord, part: int) -> float:
        self.model.load_state_dict(arrays.to_torch_state_dict())
        images, labels = data.load(self.folder, part)
        guesses = []
        for batch in images.split(128):
            logits = models.logits_of(self.model, self.task, batch)
            if self.task.settings.get("mirror"):
                logits += models.logits_of(self.model, self.task, batch.flip(3))
            guesses.append(logits.argmax(dim=1))
        return float((torch.cat(guesses) == labels).float().mean())


def simulate(folder: Path) -> None:
    task, app = Task(**json.loads((folder / "task.json").read_text())), ServerApp()

    @app.main()
    def main(grid: Grid, _: Context) -> None:
        data.decode_all(folder, task)  # While Ray starts.
        (folder / "outcome.json").write_text(json.dumps(Study(folder, task, grid).run()))

    # An actor for each core; but three sites on two cores finish sooner all at once.
    cores = len(os.sched_getaffinity(0))
    actors = task.sites if task.sites < 2 * cores else cores
    backend = {
        "init_args": {"num_cpus": cores},
        "client_resources": {"num_cpus": math.floor(100 * cores / actors) / 100, "num_gpus": 0},
    }
    run_simulation(app, client.app, task.sites, backend_config=backend)
