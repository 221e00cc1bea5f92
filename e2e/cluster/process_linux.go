package cluster

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
)

// nobody is the user and the group that own no files.
const nobody = 65534

// EndWithParent has the kernel kill cmd if the test dies without cleaning up, as it does at its timeout.
func EndWithParent(cmd *exec.Cmd) { attributes(cmd).Pdeathsig = syscall.SIGKILL }

// dropRoot has cmd run as nobody, who is given its directory, if this process is root.
func dropRoot(cmd *exec.Cmd) error {
	if os.Geteuid() != 0 {
		return nil
	}
	attributes(cmd).Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	return os.Chown(cmd.Dir, nobody, nobody)
}

func attributes(cmd *exec.Cmd) *syscall.SysProcAttr {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	return cmd.SysProcAttr
}

// Stall freezes a process and its children while it calls meanwhile.
func Stall(p *os.Process, meanwhile func()) error {
	family, err := freeze(p)
	defer signal(family, syscall.SIGCONT)
	meanwhile()
	return err
}

func kill(p *os.Process) error {
	family, err := freeze(p)
	signal(family, syscall.SIGKILL)
	return err
}

// freeze stops p and then its children, and returns them all. A signal to the process group
// would miss PostgreSQL's, which each start a session of their own.
func freeze(p *os.Process) (family []int, err error) {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return nil, err
	}
	all, err := procfs.AllProcs()
	for _, other := range all {
		if stat, err := other.Stat(); err == nil && stat.PPID == p.Pid {
			family = append(family, other.PID)
		}
	}
	signal(family, syscall.SIGSTOP)
	return append(family, p.Pid), err
}

func signal(pids []int, sig syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // a child may have just ended
	}
}
