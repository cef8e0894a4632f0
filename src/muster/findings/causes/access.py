"""Why muster cannot get to a node, or cannot run anything there."""

from muster.findings.finding import Cause

SSH_CLIENT_MISSING = Cause(
    "ssh-client-missing",
    "This machine has no `ssh` command.",
    "Install OpenSSH's client (`apt install openssh-client`).",
)
NODE_UNREACHABLE = Cause(
    "node-unreachable",
    "SSH cannot reach {node}.",
    "Check that it is up and runs sshd, and its address and port in the cluster file or your ssh config. "
    "To go on without it, leave it out with --limit or --hosts.",
)
JUMP_HOST_FAILED = Cause(
    "jump-host-failed",
    "SSH cannot log in to the jump host {jump}.",
    "Make `ssh {jump}` work from this machine, or correct `ssh.jump` in the cluster file.",
)
HOST_KEY_UNKNOWN = Cause(
    "host-key-unknown",
    "The SSH host key is not known yet, so muster cannot tell who it is talking to.",
    "Log in once with `ssh` and compare the fingerprint. To trust keys on first sight, set "
    "`ssh.host_keys: accept-new` in the cluster file, or give `muster init` --accept-new-host-keys.",
)
HOST_KEY_CHANGED = Cause(
    "host-key-changed",
    "The SSH host key of {node} has changed: it was reinstalled, or something else answers at its address.",
    "If you know why, remove the old key with `ssh-keygen -R` and log in once with `ssh`.",
)
LOGIN_REFUSED = Cause(
    "ssh-login-refused",
    "sshd refuses the login{as_user}.",
    "Install your public key with `ssh-copy-id`, and `ssh-add` a key that has a passphrase. "
    "Check the user and the key in your ssh config, or under `ssh` in the cluster file.",
)
SUDO_MISSING = Cause(
    "sudo-unavailable",
    "The login account cannot use sudo.",
    "Install sudo and add the account to the group `sudo`. If sudo asks for a password there, set "
    "`ssh.sudo: password` in the cluster file.",
)
SUDO_PASSWORD_NEEDED = Cause(
    "sudo-password-needed",
    "The cluster file says that sudo needs a password, and there is no terminal to ask on.",
    "Put it in the environment variable MUSTER_SUDO_PASSWORD.",
)
SUDO_PASSWORD_WRONG = Cause(
    "sudo-password-wrong",
    "sudo does not accept the password, or does not allow the login account at all.",
    "Try `sudo -v` on the node. muster uses one password for all nodes.",
)
ACCOUNT_MISSING = Cause(
    "account-missing",
    "There is no account {account}.",
    "Run `muster deploy`, which makes it.",
)
PYTHON_MISSING = Cause(
    "system-python-missing",
    "There is no python3 of version 3.9 or later, which muster needs in order to look at a node.",
    "Install it there (`apt install python3`).",
)
NODE_TIMEOUT = Cause(
    "node-timeout",
    "{step} did not finish within {seconds:.0f} s.",
    "Look on the node for an overload or a hung mount (`uptime`, `ps -eo stat,cmd | grep ^D`).",
)
STEP_WITHOUT_ROOM = Cause(
    "disk-full",
    "A step could not write on the node, as a disk is full or a quota is used up.",
    "Make room, and try again. `df -h`, `df -i` and `quota -s` show where.",
)
NODE_CALL_FAILED = Cause(
    "node-step-failed",
    "{step} failed on the node.",
    "Mend what the evidence shows, and try again. If it shows a fault in muster, please report it.",
)
