package cli

import (
	"errors"
	"io"
	"log/slog"
	"strings"

	"google.golang.org/grpc/grpclog"
)

// logLevel is a flag that names a slog.Level.
type logLevel slog.Level

const logLevelUsage = "least `LEVEL` to log: debug, info, warn or error"

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }

func (l *logLevel) Set(text string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(text)) != nil {
		return errors.New("want debug, info, warn or error")
	}
	return nil
}

// logFormat is a flag that says how lines are written.
type logFormat string

const (
	textLogs logFormat = "text"
	jsonLogs logFormat = "json"
)

func (f *logFormat) Type() string   { return "format" }
func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Set(text string) error {
	if *f = logFormat(text); *f != textLogs && *f != jsonLogs {
		return errors.New("want text or json")
	}
	return nil
}

// startLogging returns the process's logger, and sends there what libraries would print in formats of their own.
func startLogging(out io.Writer, format logFormat, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if format == jsonLogs {
		handler = slog.NewJSONHandler(out, options)
	}
	logger := slog.New(handler)
	slog.SetDefault(logger)
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, slog.NewLogLogger(handler, slog.LevelError).Writer()))
	return logger
}
