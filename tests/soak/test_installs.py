"""Installs that are cut short at the moments from which the packages' own scripts do not recover."""

import pytest

from tests.support.deployed import bare_site, changes
from tests.support.disturbances import ambushing_dpkg
from tests.support.queue import LIGHT, on_head

pytestmark = [pytest.mark.lab, pytest.mark.soak]

DATA = "/var/lib/mysql"
ASIDE = f"ls -d {DATA}.unfinished-* 2>/dev/null || true"
SCHEMA = """mariadb -Ne "
    SELECT table_schema, table_name FROM information_schema.tables WHERE table_schema IN ('mysql', 'sys');
    SELECT routine_name FROM information_schema.routines; SELECT user, host FROM mysql.user" | sort"""


@pytest.fixture
def bare(tmp_path):
    with bare_site(tmp_path, nodes=1) as lab:
        lab.configure(**LIGHT)
        yield lab


@pytest.fixture(scope="module")
def whole_schema(tmp_path_factory):
    with bare_site(tmp_path_factory.mktemp("undisturbed"), nodes=1) as lab:
        lab.configure(**LIGHT)
        lab.deploy()
        assert lab.ssh("head", ASIDE).stdout == ""
        return lab.ssh("head", SCHEMA).stdout


def cut_the_install_short(lab, at):
    with ambushing_dpkg(lab, "head", "", f"{DATA}/{at}") as is_half_done:
        lab.deploy(status=1)
        assert is_half_done()
    lab.ssh("head", f"[ -e {DATA}/{at} ] && ! ls {DATA}/*_upgrade_info")


def test_an_init_script_is_made_executable_only_if_its_packages_removal_had_disabled_it(bare):
    status = "/^Package: slurmd$/,/^$/ s/^Status: .*/Status: install reinstreq half-installed/"
    bare.deploy()
    for disabling, mode in (("dpkg --remove slurmd", "755"), ("chmod -x /etc/init.d/slurmd", "644")):
        bare.ssh("node1", f"{disabling} && sed -i '{status}' /var/lib/dpkg/status")
        bare.ssh("node1", "[ ! -x /etc/init.d/slurmd ]")
        assert ("install slurmd", "node1") in changes(bare.deploy())
        assert bare.ssh("node1", "stat -c %a /etc/init.d/slurmd").stdout.strip() == mode


@pytest.mark.parametrize("at", ["ibdata1", "mysql/user.frm"])
def test_a_half_made_data_folder_is_made_anew(whole_schema, bare, at):
    cut_the_install_short(bare, at)
    bare.deploy()
    assert bare.ssh("head", SCHEMA).stdout == whole_schema
    bare.ssh("head", f"[ -e {DATA}.unfinished-*/{at} ]")
    assert changes(bare.deploy()) == set()
    on_head(bare, "ada", "timeout 60 srun true")


def test_a_half_made_data_folder_is_made_anew_after_dpkg_was_run_by_hand(whole_schema, bare):
    cut_the_install_short(bare, "mysql/user.frm")
    bare.ssh("head", "SYSTEMD_OFFLINE=1 DEBIAN_FRONTEND=noninteractive dpkg --configure --pending")
    assert (f"finish making {DATA}", "head") in changes(bare.deploy())
    assert bare.ssh("head", SCHEMA).stdout == whole_schema


def test_a_data_folder_that_was_there_before_the_install_is_kept(bare):
    bare.apt_install("head", "mariadb-server")
    bare.ssh("head", "systemctl start mariadb && mariadb -e 'CREATE USER wiki'")
    bare.ssh("head", f"systemctl stop mariadb && dpkg --remove mariadb-server && rm {DATA}/*_upgrade_info")
    bare.deploy()
    bare.ssh("head", "mariadb -e 'SHOW GRANTS FOR wiki'")
    assert bare.ssh("head", ASIDE).stdout == ""


@pytest.mark.parametrize(
    "sign",
    [
        "systemctl stop mariadb",
        f"rm {DATA}/*_upgrade_info",
        f"mariadb -e 'CREATE DATABASE wiki' && systemctl stop mariadb && rm {DATA}/*_upgrade_info",
    ],
    ids=["it is whole", "it runs", "it has a database"],
)
def test_a_mariadb_that_the_site_has_mended_since_the_cut_is_kept(bare, sign):
    cut_the_install_short(bare, "ibdata1")
    bare.ssh(
        "head",
        f"rm -r {DATA}/* && DEBIAN_FRONTEND=noninteractive dpkg --configure --pending && "
        f"systemctl start mariadb && mariadb -e 'CREATE USER wiki' && {sign}",
    )
    bare.deploy()
    bare.ssh("head", "mariadb -e 'SHOW GRANTS FOR wiki'")
    assert bare.ssh("head", ASIDE).stdout == ""
    assert changes(bare.deploy()) == set()
