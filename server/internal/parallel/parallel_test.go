package parallel

import (
	"testing"
	"testing/synctest"

	"trestle/test/must"
)

// Each call waits for the one after it, so calls that were made in turn would deadlock.
func TestMapCallsAtOnceAndKeepsTheOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
		close(turns[3])
		got := Map([]int{0, 1, 2}, func(i int) int {
			<-turns[i+1]
			close(turns[i])
			return 10 + i
		})
		must.Equal(t, got, []int{10, 11, 12})
	})
}
