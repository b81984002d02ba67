package console

import (
	"log/slog"

	"trestle/server/internal/monitor"
	"trestle/server/internal/rest"
)

// newRefusalLog tells operators of wrong keys and tokens. Anyone can cause a refusal, so the log is rate-limited.
func newRefusalLog(logger *slog.Logger) *monitor.LimitedLog {
	return monitor.NewLimitedLog(logger, slog.LevelWarn, "console sign-in refused")
}

// logRefusal must be given only an account that exists, or none: what was typed for a name may be a secret.
func (c *console) logRefusal(x *exchange, credential, account string) {
	if !c.refusals.Admit() {
		return
	}
	attributes := []slog.Attr{slog.String("client", rest.PeerOf(x.Request, c.TrustedProxies).Addr.String()), slog.String("credential", credential)}
	if account != "" {
		attributes = append(attributes, slog.String("account", account))
	}
	c.refusals.Write(attributes...)
}
