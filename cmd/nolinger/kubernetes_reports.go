package main

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/nolinger/nolinger/conntrack"
	"github.com/nolinger/nolinger/daemon"
	"github.com/nolinger/nolinger/internal/kube/events"
	"github.com/nolinger/nolinger/internal/kube/explain"
	"github.com/nolinger/nolinger/internal/kube/names"
	"github.com/nolinger/nolinger/internal/kube/pressure"
	"github.com/nolinger/nolinger/internal/source/pods"
)

type reportOptions struct {
	client   *rest.RESTClient
	watcher  *pods.Watcher
	recorder *events.Recorder
	daemon   *daemon.Daemon
	node     string
	logger   *slog.Logger

	explain, nodeCondition bool
}

// startReports must come before the watcher runs, and leaves running the recorder to its caller.
// It returns the node document with pods' names, for the API and the metrics.
func startReports(ctx context.Context, parts *errgroup.Group, o reportOptions) func() conntrack.Snapshot {
	namer := names.New(o.watcher)
	o.watcher.OnChange(namer.PodChanged)
	node := func() conntrack.Snapshot { return namer.Describe(o.daemon.Node()) }
	if o.explain {
		explainer := explain.New(o.daemon, o.watcher, node, o.recorder)
		o.watcher.OnChange(explainer.PodChanged)
		parts.Go(func() error { explainer.Run(ctx); return nil })
	}
	if o.nodeCondition {
		reporter := pressure.Reporter{Client: o.client, Node: o.node, Read: node, Recorder: o.recorder, Logger: o.logger}
		parts.Go(func() error { reporter.Run(ctx); return nil })
	}
	return node
}
