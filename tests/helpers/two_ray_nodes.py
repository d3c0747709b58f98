"""Run by test_workers.py: work on a cluster of two local nodes, and write down what came of it."""

import importlib
import inspect
import json
import sys
import time
from pathlib import Path
from unittest import mock

import ray
from ray.cluster_utils import Cluster

from evaluation_helpers import Blend, DiesOnce, network, onze_evaluate, write_bot
from onze import OnzeError
from onze_agents import evaluate, exploitability
from onze_agents.workers.execution import Execution

LOOPBACK_ONLY = {"node_ip_address": "127.0.0.1", "include_dashboard": False, "no_monitor": True}
SMALL_ROUND = {"episode": "round", "deck": [1, 1, 1, 0, 1, 0, 1, 0, 0, 0, 1]}


def node_of(chunk):
    time.sleep(0.5)  # so that one node cannot do them all before the other has started
    return ray.get_runtime_context().get_node_id()


def work(address, folder):
    seen = {"command": []}
    for place in ([], ["--ray", address]):
        file = folder / "out.json"
        onze_evaluate("counter", "greedy", "--tournament", "--games", 500, "--json", file, *place)
        seen["command"].append(json.loads(file.read_text())["standings"])
    seen["nodes"] = len(set(Execution(ray=address).map(node_of, range(12))))

    policy = DiesOnce(network(), folder / "evaluation.died")
    results = (evaluate(policy, "counter", games=2000, ray=place) for place in (None, address))
    seen["evaluation"] = [[repr(result), result.by_deal.tolist()] for result in results]

    policy = DiesOnce(network(**SMALL_ROUND), folder / "exploitability.died", after_calls=1)
    results = (
        exploitability(policy, "exact", ray=place, **SMALL_ROUND) for place in (None, address)
    )
    seen["exploitability"] = [result.value for result in results]
    seen["deaths"] = len(list(folder.glob("*.died")))

    write_bot(folder, "first")
    importlib.invalidate_caches()
    module = importlib.import_module("edited_bot")
    evaluate(module.Bot(), "random", games=200, ray=address)
    write_bot(folder, "last")
    importlib.reload(module)
    results = (evaluate(module.Bot(), "random", games=200, ray=place) for place in (None, address))
    seen["reloaded"] = [repr(result) for result in results]

    faulty = Blend(skill=2)
    faulty.calls_are_costly = True  # so that no check finds the fault before a worker does
    try:
        evaluate(faulty, "random", games=100, ray=address)
    except OnzeError as error:
        seen["error"] = [str(error), error.record["deal"]]
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    assert ray.util.get_node_ip_address() == "127.0.0.1"
    has_tokens = "enable_token_auth" in inspect.signature(Cluster).parameters
    cluster = Cluster(**({"enable_token_auth": False} if has_tokens else {}))
    try:
        # Even with the dashboard and usage statistics off, the head's API server asks cloud
        # metadata services where it is running. Tasks do not need it.
        with mock.patch("ray._private.node.Node.start_api_server"):
            for _ in range(2):
                cluster.add_node(num_cpus=1, **LOOPBACK_ONLY)
        work(cluster.address, Path(sys.argv[1]))
    finally:
        ray.shutdown()
        cluster.shutdown()
