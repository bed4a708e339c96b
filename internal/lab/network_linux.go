package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

const linkName = "lab0"

// 198.18.0.0/15 is reserved for benchmarks.
var (
	proberEnd   = netip.MustParsePrefix("198.18.0.1/30")
	targetEnd   = netip.MustParsePrefix("198.18.0.2/30")
	targetRange = netip.MustParsePrefix("198.19.0.0/16")
)

// checkFreshNamespace keeps a prober process that was started by hand from
// adding links and rules to a network that is in use.
func checkFreshNamespace() error {
	links, err := net.Interfaces()
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 {
			return fmt.Errorf("this network namespace is in use: %s is up", link.Name)
		}
	}
	return err
}

// joinNamespaces links our namespace to the one at path.
func joinNamespaces(path string) error {
	namespace, err := netns.GetFromPath(path)
	if err != nil {
		return fmt.Errorf("open the target's namespace: %w", err)
	}
	defer namespace.Close()
	veth := netlink.NewVeth(netlink.NewLinkAttrs())
	veth.Name, veth.PeerName, veth.PeerNamespace = linkName, linkName, netlink.NsFd(namespace)
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add a veth pair: %w", err)
	}
	far, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("enter the target's namespace: %w", err)
	}
	defer far.Close()
	return errors.Join(
		configure(far, targetEnd, "lo", netlink.Route{Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: netlink.SCOPE_HOST}),
		configure(&netlink.Handle{}, proberEnd, linkName, netlink.Route{Gw: targetEnd.Addr().AsSlice()}),
	)
}

// configure brings one side up, and routes the targets' range through a link.
func configure(side *netlink.Handle, address netip.Prefix, through string, route netlink.Route) error {
	links := map[string]netlink.Link{}
	for _, name := range []string{"lo", linkName} {
		link, err := side.LinkByName(name)
		if err == nil {
			err = side.LinkSetUp(link)
		}
		if err != nil {
			return fmt.Errorf("bring %s up: %w", name, err)
		}
		links[name] = link
	}
	if err := side.AddrAdd(links[linkName], &netlink.Addr{IPNet: ipNet(address)}); err != nil {
		return fmt.Errorf("add address %s: %w", address, err)
	}
	route.Dst, route.LinkIndex = ipNet(targetRange), links[through].Attrs().Index
	if err := side.RouteAdd(&route); err != nil {
		return fmt.Errorf("route %s: %w", targetRange, err)
	}
	return nil
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// trackConnections adds `ct state established accept`. The kernel tracks
// connections only in a namespace where some rule asks about them.
func trackConnections() error {
	conn, err := nftables.New()
	if err != nil {
		return err
	}
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "lab"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityFilter,
	})
	established, zero := binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED), make([]byte, 4)
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: established, Xor: zero},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: zero},
		&expr.Verdict{Kind: expr.VerdictAccept},
	}})
	return conn.Flush()
}
