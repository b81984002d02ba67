package console

import (
	"context"
	"sync"
	"time"
)

// askAll returns the answers of the nodes that give one in time.
func askAll[T any](ctx context.Context, nodes []string, timeout time.Duration, ask func(context.Context, string) (T, error)) map[string]T {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answers := make(map[string]T)
	for _, node := range nodes {
		asking.Go(func() {
			if answer, err := ask(ctx, node); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers[node] = answer
			}
		})
	}
	asking.Wait()
	return answers
}
