"""Which hosts a job gets, on hosts behind a real sshd."""

WHERE = ["sh", "-c", "echo $COX_RANK $COX_HOST"]


def hosts_of_ranks(cox, *options):
    lines = sorted(line.split() for line in cox("run", *options, *WHERE).stdout.splitlines())
    return [host for _, host in lines]


def test_ranks_go_to_the_hosts_that_are_asked_for(cox, lab):
    lab.up(3).add_pool(cpus=2)
    for name in lab.names:
        cox.await_host(name, "up")
    assert hosts_of_ranks(cox, "-N", 2, "-n", 4) == ["node1", "node1", "node2", "node2"]
    assert cox.show(1)["parts"] == [
        {"host": "node1", "first_rank": 0, "ranks": 2},
        {"host": "node2", "first_rank": 2, "ranks": 2},
    ]
