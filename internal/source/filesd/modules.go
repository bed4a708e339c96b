package filesd

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/nolinger/nolinger/internal/document"
	"github.com/nolinger/nolinger/internal/source"
	"github.com/nolinger/nolinger/internal/source/blackbox"
	"github.com/nolinger/nolinger/probe"
)

// Exporter makes target lists those of blackbox_exporter.
type Exporter struct {
	// Modules is nil while their file cannot be read.
	Modules blackbox.Modules
	// Default is the module of a target that names none.
	Default string
}

// parameters are the labels that Prometheus would pass to the exporter.
type parameters struct {
	module, hostname, target string
	// plainModule is the label "module", which is the exporter's only by custom.
	plainModule string
}

var (
	// packed finds a field after a semicolon, unless it is a URL's own, as in ;jsessionid=1 or a query.
	packed = regexp.MustCompile(`^[^?]*;[^=;?@]*(;|$)`)
	// moduleLike tells http_2xx and icmp from a label that names a part of an application.
	moduleLike = regexp.MustCompile(`(?i)(^|[^a-z])(https?|tcp|udp|grpc|icmp|ping|dns|tls|ssl|starttls|ssh|smtps?|pop3s?|imaps?|irc|banner|unix|websocket)(v?[46])?($|[^a-z])|\dxx`)
)

// spec makes the probe for one target, by a module if there are any.
func (g *group) spec(target document.Field, exporter *Exporter, found *source.Findings) (spec probe.Spec, err error) {
	address, err := target.Word()
	if err != nil {
		return spec, err
	}
	t := blackbox.Target{Module: cmp.Or(g.module, g.plainModule), Address: address, Hostname: g.hostname, Period: g.period, Timeout: g.timeout}
	if exporter != nil {
		t.Module = cmp.Or(t.Module, exporter.Default, blackbox.DefaultModule)
	}
	switch {
	case packed.MatchString(address):
		spec = t.Inactive("the target holds ';'-packed fields for relabelling; move them to labels, or write the ; as %3B")
	case exporter != nil && g.target != "":
		spec = t.Inactive("its group has __param_target; list that address as the target")
	case exporter != nil:
		if spec, err = exporter.Modules.Spec(t); err != nil {
			return spec, target.Errorf("%v", err)
		}
	case g.module != "" || moduleLike.MatchString(g.plainModule):
		spec = t.Inactive(fmt.Sprintf("module %q is blackbox_exporter's; name its file with --blackbox-modules", t.Module))
	default:
		if spec, err = g.plainSpec(address, target, found); err == nil && t.Module != "" && !g.warned {
			g.warned = true
			found.Warn(target.Errorf("the label module does not change how %s is probed; if it is blackbox_exporter's, give --blackbox-modules", spec.Name))
		}
		return spec, err
	}
	// A modules file that cannot be read has an error of its own.
	if spec.Inactive != "" && (exporter == nil || exporter.Modules != nil) {
		found.Warn(target.Errorf("%s is not probed: %s", spec.Instance, spec.Inactive))
	}
	spec.Labels = g.labels
	return spec, nil
}
