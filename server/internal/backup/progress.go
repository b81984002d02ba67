package backup

import (
	"fmt"
	"sync/atomic"
)

// Progress counts the work of a backup, a restore or a verification. It may be read while that goes on.
type Progress struct {
	// Entities is how many are done, of Total if that is known.
	Entities, Total atomic.Int64
	// Notice is told, perhaps by several goroutines, what the operator should know.
	Notice func(text string)
}

func (p *Progress) noticef(format string, args ...any) { p.Notice(fmt.Sprintf(format, args...)) }
