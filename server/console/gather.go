package console

import (
	"context"
	"sync"
	"time"
)

// recent keeps an answer for which every node was asked, so that many viewers cost no more than one.
type recent[T any] struct {
	mu    sync.Mutex
	value T
	at    time.Time
}

func (r *recent[T]) get(ctx context.Context, lifetime time.Duration, gather func(context.Context) T) T {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.at) >= lifetime {
		// If a viewer who leaves could cut it short, the others would be shown nodes as down.
		r.value = gather(context.WithoutCancel(ctx))
		r.at = time.Now()
	}
	return r.value
}

// askAll returns the answers of the nodes that give one in time.
func askAll[T any](ctx context.Context, nodes []string, patience time.Duration, ask func(context.Context, string) (T, error)) map[string]T {
	ctx, cancel := context.WithTimeout(ctx, patience)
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
