package wait

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
)

func TestCallersShareTheNextRunAndNeverTheCurrentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish, runs := make(chan struct{}), 0
		runner := NewRounds(func() error {
			runs++
			<-finish
			return fmt.Errorf("run %d", runs)
		})
		first, later := make(chan error, 1), make(chan error, 2)
		go func() { first <- runner.Do(t.Context()) }()
		synctest.Wait()
		for range 2 {
			go func() { later <- runner.Do(t.Context()) }()
		}
		synctest.Wait()
		close(finish)
		if got := errors.Join(<-first, <-later, <-later).Error(); got != "run 1\nrun 2\nrun 2" {
			t.Errorf("callers got %q", got)
		}
	})
}
