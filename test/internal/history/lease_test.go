package history

import (
	"errors"
	"testing"
	"time"
)

func TestCheckLease(t *testing.T) {
	read := func(at time.Duration, outcome Outcome, saw WriteID) LeaseOp {
		return LeaseOp{Call: at, Return: at + 1, Outcome: outcome, Saw: saw}
	}
	renew := func(outcome Outcome) LeaseOp {
		return LeaseOp{Call: 95, Return: 110, Write: 2, IfMatch: 1, Lifetime: 100, Outcome: outcome}
	}
	for name, c := range map[string]struct {
		ops   []LeaseOp
		slack time.Duration
		want  error
	}{
		"it expires on time":              {ops: []LeaseOp{read(99, OK, 1), read(101, Missing, 0), renew(Missing)}},
		"it is renewed and then expires":  {ops: []LeaseOp{renew(OK), read(105, OK, 2), read(205, OK, 0), read(207, Missing, 0)}},
		"a renewal in doubt lands":        {ops: []LeaseOp{renew(Unknown), read(300, OK, 2)}},
		"a renewal in doubt never lands":  {ops: []LeaseOp{renew(Unknown), read(101, Missing, 0)}},
		"wrong clocks expire it early":    {ops: []LeaseOp{read(50, Missing, 0)}, slack: AnyTime},
		"it expires early":                {ops: []LeaseOp{read(50, Missing, 0)}, want: ErrNotLinearizable},
		"it expires late":                 {ops: []LeaseOp{read(150, OK, 1)}, want: ErrNotLinearizable},
		"it is taken while held":          {ops: []LeaseOp{{Call: 50, Return: 51, Write: 2, Outcome: OK}}, want: ErrNotLinearizable},
		"it is renewed after being gone":  {ops: []LeaseOp{read(101, Missing, 0), renew(OK)}, want: ErrNotLinearizable},
		"it returns, whatever the clocks": {ops: []LeaseOp{read(101, Missing, 0), read(103, OK, 0)}, slack: AnyTime, want: ErrNotLinearizable},
	} {
		taken := LeaseOp{Call: 0, Return: 1, Write: 1, Until: 100, Outcome: OK}
		if err := CheckLease(append(c.ops, taken), c.slack, time.Minute); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
