"""The test hosts are what the other tests take them for."""

import pytest

from network import DESK_ADDRESS


def test_pretend_hosts_have_their_own_homes_and_reach_one_another(lab):
    lab.up(2)
    lab.set_shell("node2", "/bin/tcsh")
    assert lab.ssh("node1", "pwd; ssh node2 'echo $cwd $?tcsh'").splitlines() == [
        str(lab.home("node1")),
        f"{lab.home('node2')} 1",
    ]
    before = lab.sshd.logins()
    assert lab.ssh("node1", "echo a", warm=True) + lab.ssh("node1", "echo b", warm=True) == "a\nb\n"
    assert lab.sshd.logins() == before + 1


@pytest.mark.namespaces
def test_hosts_on_the_network_share_only_what_they_are_given(cox, net):
    cox.write("mark", "here")
    apart = net.add_host("apart", disk="1m", noexec=["/home"])
    net.add_host("near", shared=[cox.dir], shell="/bin/tcsh")
    assert net.ssh("apart", f"hostname; ls {cox.dir}").stdout == "apart\n"
    assert net.ssh("apart", f"ssh near 'echo $?tcsh; cat {cox.dir}/mark'").stdout == "1\nhere"
    assert "No space" in net.ssh("apart", "head -c 2M /dev/zero >/tmp/a; rm /tmp/a").stderr
    assert net.ssh("apart", "cp /bin/true . && ./true").returncode == 126
    assert apart.path("true").exists()

    apart.cut()
    assert net.ssh("apart", "true", "-oConnectTimeout=1").returncode == 255
    apart.restore()
    assert net.ssh("apart", "true").returncode == 0
    assert cox("run", "ip", "-br", "address", "show", "switch").stdout.count(DESK_ADDRESS) == 1


@pytest.mark.namespaces
def test_a_host_behind_nat_is_seen_by_its_routers_address(net):
    net.add_host("open")
    hidden = net.add_host("hidden", nat=True, sshd_config=None)
    assert hidden.run("ssh", "open", "echo $SSH_CLIENT").stdout.split()[0] == hidden.address
