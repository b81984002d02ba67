package process

import "syscall"

// EndWithParent keeps a child from outliving a parent that crashes or is killed, and so cleans nothing up.
func EndWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM} }
