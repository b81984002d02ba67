package console

import (
	"context"
	"sync"
	"time"
)

// recent caches an answer that was gathered from every node, so that many viewers cost no more than one.
type recent[T any] struct {
	mu    sync.Mutex
	value T
	until time.Time
}

// get returns the cached answer, or calls gather if that has expired. gather also says how long to keep its answer.
func (r *recent[T]) get(ctx context.Context, gather func(context.Context) (T, time.Duration)) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Now().After(r.until) {
		// A viewer who leaves must not cancel the gathering, or the other viewers would see nodes as down.
		value, lifetime := gather(context.WithoutCancel(ctx))
		r.value, r.until = value, time.Now().Add(lifetime)
	}
	return r.value
}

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
