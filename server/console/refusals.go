package console

import (
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"

	"trestle/server/rest"
)

// A stranger can be refused at will, so the log takes only so many.
const (
	refusalsPerSecond = 1
	refusalsAtOnce    = 20
)

// refusalLog tells operators of wrong keys and tokens.
type refusalLog struct {
	logger  *slog.Logger
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newRefusalLog(logger *slog.Logger) *refusalLog {
	return &refusalLog{logger: logger, limiter: rate.NewLimiter(refusalsPerSecond, refusalsAtOnce)}
}

// logRefusal must be given only an account that exists, or none: what was typed for a name may be a secret.
func (c *console) logRefusal(x *exchange, credential, account string) {
	if !c.refusals.limiter.Allow() {
		c.refusals.skipped.Add(1)
		return
	}
	attributes := []slog.Attr{slog.String("client", rest.PeerOf(x.Request, c.TrustedProxies).Addr.String()), slog.String("credential", credential)}
	if account != "" {
		attributes = append(attributes, slog.String("account", account))
	}
	if skipped := c.refusals.skipped.Swap(0); skipped > 0 {
		attributes = append(attributes, slog.Int64("skipped", skipped))
	}
	c.refusals.logger.LogAttrs(x.Context(), slog.LevelWarn, "console sign-in refused", attributes...)
}
