"""ssh pools on pretend hosts: deployment, the agent's life, and the start tree."""


def test_hosts_come_up_by_one_login_each_run_tasks_and_are_cleared(cox, lab):
    lab.up(3).add_pool()
    for name in lab.names:
        cox.await_host(name, "up")
    assert lab.sshd.logins() == 3
    assert cox("run", "-p", "lab", "sh", "-c", "echo $COX_HOST").stdout.strip() in lab.names
    cox("server", "stop", "--all")
    assert not [*cox.root.glob("cox-*/h-*"), *cox.root.glob("cox-*/exe-*")]
