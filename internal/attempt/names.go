package attempt

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/nolinger/nolinger/probe"
)

// asciiName is a name as net/http would look it up.
func asciiName(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if ascii, err := idna.Lookup.ToASCII(name); err == nil {
			return ascii
		}
	}
	return name
}

// address is the spec's, with the name in ASCII.
func (k *Check) address() string { return net.JoinHostPort(k.host, strconv.Itoa(int(k.spec.Port))) }

// isName reports whether TLS would send host as a server name.
func isName(host string) bool {
	_, err := netip.ParseAddr(host)
	return host != "" && err != nil
}

// explainName adds to a failure what the host's name hides: which address was
// dialled, and how much of the time went on finding it.
func (a *Attempt) explainName(timeout time.Duration) {
	switch {
	case !a.Destination.IsValid():
		return
	case a.Reason == probe.ReasonConnectTimeout:
		a.Message = strings.Replace(a.Message, whileConnecting, whileConnecting+" to "+a.Destination.String(), 1)
	case a.Reason == probe.ReasonRefused, a.Reason == probe.ReasonUnreachable:
		a.Message += " at " + a.Destination.String()
	}
	if a.TimedOut && a.Lookup >= timeout/10 {
		a.Message += fmt.Sprintf("; the DNS lookup took %v of the %v", a.Lookup.Round(time.Millisecond), timeout)
	}
}
