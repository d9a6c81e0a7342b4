"""A Flower app for real nodes, which return the weights after the least work of each kind."""

import time

import numpy as np
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

server = ServerApp()
client = ClientApp()


@client.train()
def train(message: Message, context: Context) -> Message:
    if backbone := context.run_config["backbone"]:
        import onnxruntime

        session = onnxruntime.InferenceSession(backbone)
        (image,) = session.get_inputs()
        session.run(None, {image.name: np.zeros(image.shape, np.uint8)})
    if context.run_config["torch"]:
        import torch

        model = torch.nn.Conv2d(3, 1, 4)
        model(torch.zeros(2, 3, 8, 8)).sum().backward()
        torch.optim.SGD(model.parameters()).step()
    reply = {"arrays": message.content["arrays"], "metrics": MetricRecord({"num-examples": 1})}
    return Message(RecordDict(reply), reply_to=message)


@server.main()
def main(grid: Grid, context: Context) -> None:
    FedAvg(fraction_evaluate=0, min_available_nodes=3, min_train_nodes=3).start(
        grid,
        ArrayRecord([np.zeros(10)]),
        num_rounds=context.run_config["rounds"],
        evaluate_fn=lambda *_: print("ROUND", time.time(), flush=True),
    )
