// Package parallel makes calls that must not wait for each other, such as one to each node.
package parallel

import "sync"

// Map calls do for every item at once, and returns the results in the items' order.
func Map[Item, Result any](items []Item, do func(Item) Result) []Result {
	results := make([]Result, len(items))
	var calls sync.WaitGroup
	for i, item := range items {
		calls.Go(func() { results[i] = do(item) })
	}
	calls.Wait()
	return results
}
