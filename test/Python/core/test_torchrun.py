"""DTensors under `torchrun --nproc-per-node 2`. One launch runs every check, since it is slow."""

import os
import socket
import subprocess
import sys
from pathlib import Path

CHECKS = [
    "even_uneven_and_empty_shards",
    "collectives_on_named_axes",
    "backward_reaches_arguments_and_a_modules_parameters",
    "an_in_place_op_updates_the_dtensor",
    "random_values_are_those_of_threads",
    "what_differs_by_rank_is_refused_on_both",
    "pytorchs_own_collectives_are_refused_inside",
    "an_optimiser_from_before_distribute_module_trains",
    "placing_takes_the_first_ranks_values",
    "placing_again_and_any_dtype",
    "shards_are_refused_inside",
    "each_rank_brings_its_batch_to_a_fully_sharded_module",
    "a_tensor_parallel_module_sees_its_shards",
    "a_chosen_plan_keeps_its_budget_and_sends_what_it_says",
    "lengths_that_vary_share_a_program",
    "a_view_of_an_argument_shares_its_shards",
    "a_failure_on_one_rank_stops_both",
    "a_failure_stops_a_rank_that_never_waits",
    "a_failure_leaves_replicas_equal",
    "a_circle_of_waits_is_reported",
    "ctrl_c_ends_the_call_on_both",
    "a_rank_may_compute_for_longer_than_the_groups_timeout",
    "the_manuals_example",
    "a_call_that_one_rank_refuses_fails_on_both",
    "a_checkpoint_saves_and_loads_results",
]
# Only rank 0 comes back from this one.
LAST_CHECK = "a_rank_that_ends_is_an_error_on_the_other"


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_compiled_functions_take_and_return_dtensors(tmp_path):
    launcher = subprocess.Popen(
        [
            *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
            *("--master-addr=127.0.0.1", f"--master-port={find_free_port()}"),
            *(Path(__file__).with_name("torchrun_script.py"), tmp_path, *CHECKS, LAST_CHECK),
        ],
        env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
        stdout=subprocess.PIPE,
        text=True,
    )
    try:
        lines = launcher.communicate(timeout=600)[0].splitlines()
    finally:
        # Unlike a kill, this lets torchrun end its workers.
        launcher.terminate()
    expected = [f"rank {rank} passed {check}" for rank in (0, 1) for check in CHECKS]
    assert sorted(lines) == sorted([*expected, f"rank 0 passed {LAST_CHECK}"])
    assert launcher.returncode == 0
