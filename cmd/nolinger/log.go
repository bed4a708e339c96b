package main

import (
	"io"
	"log/slog"

	"github.com/spf13/cobra"
)

type logFlags struct {
	level, format string
}

func (f *logFlags) add(command *cobra.Command) {
	addChoice(command, &f.level, "log-level", "least level to log", "info", "debug", "warn", "error")
	addChoice(command, &f.format, "log-format", "form of log lines", "text", "json")
}

func (f *logFlags) logger(out io.Writer) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(f.level)) // the flag takes only slog's own words
	options := &slog.HandlerOptions{Level: level}
	if f.format == "json" {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
