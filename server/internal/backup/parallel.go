package backup

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// inParallel stops at the first error.
func inParallel[T any](ctx context.Context, atOnce int, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, item)
		})
	}
	return group.Wait()
}

// inOrder visits what is read from each item, and reads the next meanwhile.
func inOrder[T, Content any](ctx context.Context, items []T, read func(context.Context, T) (Content, error), visit func(i int, content Content) error) error {
	group, ctx := errgroup.WithContext(ctx)
	ready := make(chan Content)
	group.Go(func() error {
		defer close(ready)
		for _, item := range items {
			content, err := read(ctx, item)
			if err != nil {
				return err
			}
			select {
			case ready <- content:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	group.Go(func() error {
		i := 0
		for content := range ready {
			if err := visit(i, content); err != nil {
				return err
			}
			i++
		}
		return nil
	})
	return group.Wait()
}
