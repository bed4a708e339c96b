package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/net/http/httpguts"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/check"
	"github.com/nolinger/nolinger/internal/source/native"
	"github.com/nolinger/nolinger/probe"
	"github.com/nolinger/nolinger/socket"
)

type checkFlags struct {
	timeout time.Duration
	headers []string
	close   probe.CloseMode
	asJSON  bool
	socket  socket.Options
}

func newCheckCommand() *cobra.Command {
	var f checkFlags
	command := &cobra.Command{
		Use:   "check URL",
		Short: "Run one probe",
		Example: `  nolinger check http://127.0.0.1:8080/healthz
  nolinger check tcp://127.0.0.1:5432 --close silent --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return f.run(command, args[0]) },
	}
	flags := command.Flags()
	flags.DurationVar(&f.timeout, "timeout", time.Second, "deadline for the whole probe")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, "HTTP header, as 'Name: value'; may be repeated")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")
	addChoice(command, &f.close, "close", "how the connection ends", probe.Abort, probe.Silent, probe.Graceful)
	addSocketFlags(command, &f.socket)
	return command
}

func (f *checkFlags) spec(url string) (probe.Spec, error) {
	spec, err := native.ParseURL(url)
	if err != nil {
		return spec, err
	}
	for _, header := range f.headers {
		name, value, found := strings.Cut(header, ":")
		if name = strings.TrimSpace(name); !found || !httpguts.ValidHeaderFieldName(name) {
			return spec, errors.New("a header is written as 'Name: value'")
		}
		spec.Headers = append(spec.Headers, probe.Header{Name: name, Value: strings.TrimSpace(value)})
	}
	if len(spec.Headers) > 0 && spec.Protocol != probe.HTTP {
		return spec, errors.New("only HTTP probes send headers")
	}
	spec = spec.WithDefaults()
	spec.Timeout, spec.Close = f.timeout, f.close
	if why := check.Inactive(&spec, false); why != "" {
		return spec, errors.New(why)
	}
	return spec, errors.Join(spec.Validate(), checkSocketFlags(f.socket))
}

func (f *checkFlags) run(command *cobra.Command, url string) error {
	spec, err := f.spec(url)
	if err != nil {
		return usageError{err}
	}
	var result probe.Result
	err = withDaemon(command.Context(), daemon.Options{Socket: f.socket, Accounting: conntrack.Off}, func(d *daemon.Daemon) error {
		result, err = d.Check(command.Context(), spec)
		return err
	})
	if err != nil {
		return err
	}
	if f.asJSON {
		err = printJSON(command.OutOrStdout(), result)
	} else {
		err = printResult(command.OutOrStdout(), result)
	}
	if err != nil {
		return err
	}
	return statusOf(result.Outcome)
}

func printResult(out io.Writer, result probe.Result) error {
	cause := ""
	if result.Blame != probe.BlameNone {
		cause = fmt.Sprintf(" [%s, blame: %s]", result.Reason, result.Blame)
	}
	_, err := fmt.Fprintf(out, "%s: %s%s in %s\n", result.Outcome, result.Message, cause, brief(result.Duration))
	return err
}

func statusOf(outcome probe.Outcome) error {
	switch outcome {
	case probe.Failure:
		return exitFailed
	case probe.Unknown:
		return exitUnknown
	default:
		return nil
	}
}

// withDaemon keeps a daemon running for as long as work takes.
func withDaemon(ctx context.Context, options daemon.Options, work func(*daemon.Daemon) error) error {
	d, err := daemon.New(options)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- d.Run(ctx) }()
	err = work(d)
	stop()
	return errors.Join(err, <-stopped)
}
