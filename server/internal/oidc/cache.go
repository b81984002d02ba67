package oidc

import (
	"strings"
	"sync"
	"time"

	"trestle/server/internal/auth"
)

// maxCacheBytes has room for about 2,000 tokens of the usual size.
const maxCacheBytes = 8 << 20

// holder is what a verified token says.
type holder struct {
	auth.Identity
	// expires includes the allowance for clocks.
	expires time.Time
}

// cache has tokens that have been verified. When it is full it drops some at random, which then cost one more verification.
type cache struct {
	mu      sync.RWMutex
	holders map[string]*holder
	bytes   int
}

// costOf counts the claims as no larger than the token that had them.
func costOf(token string, h *holder) int { return 2*len(token) + 32*len(h.Groups) + 256 }

func (c *cache) get(token string) *holder {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.holders[token]
}

func (c *cache) put(token string, h *holder) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holders == nil {
		c.holders = map[string]*holder{}
	} else if c.holders[token] != nil {
		return
	}
	c.bytes += costOf(token, h)
	for other, dropped := range c.holders {
		if c.bytes <= maxCacheBytes {
			break
		}
		c.bytes -= costOf(other, dropped)
		delete(c.holders, other)
	}
	// The token may be part of a larger request.
	c.holders[strings.Clone(token)] = h
}
