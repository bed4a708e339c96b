package socket

import (
	"encoding/binary"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/packet"
)

const (
	synSize = 24 // a TCP header with the MSS option
	flagSYN = 0x02
	flagRST = 0x04
	flagACK = 0x10
)

func writeSYN(segment *[synSize]byte, source, destination netip.AddrPort, sequence uint32) {
	// A window of 64,240 and an MSS of 1,460, as from any Linux host.
	*segment = [synSize]byte{12: synSize / 4 << 4, 13: flagSYN, 14: 0xfa, 15: 0xf0, 20: 2, 21: 4, 22: 0x05, 23: 0xb4}
	binary.BigEndian.PutUint16(segment[0:], source.Port())
	binary.BigEndian.PutUint16(segment[2:], destination.Port())
	binary.BigEndian.PutUint32(segment[4:], sequence)
	if !destination.Addr().Is4() {
		return // the kernel sums for IPv6
	}
	var addresses [8]byte
	*(*[4]byte)(addresses[:]), *(*[4]byte)(addresses[4:]) = source.Addr().As4(), destination.Addr().As4()
	binary.BigEndian.PutUint16(segment[16:], packet.Checksum(addresses[:], segment[:]))
}

// An answer is what came back for a SYN, or claims to have.
type answer struct {
	sequence uint32
	peer     netip.AddrPort
	port     uint16
	errno    unix.Errno // zero for a SYN-ACK
	at       time.Time
}

// parseAnswer reads a SYN-ACK or a reset. From an IPv4 peer it comes with its IP header.
func parseAnswer(data []byte, peer netip.Addr) (a answer, ok bool) {
	if peer.Is4() && len(data) > 0 {
		data = data[min(int(data[0]&0x0f)*4, len(data)):]
	}
	if len(data) < 14 || data[13]&flagACK == 0 || data[13]&(flagSYN|flagRST) == 0 {
		return a, false
	}
	if data[13]&flagRST != 0 {
		a.errno = unix.ECONNREFUSED
	}
	a.peer, a.port = netip.AddrPortFrom(peer, binary.BigEndian.Uint16(data)), binary.BigEndian.Uint16(data[2:])
	a.sequence = binary.BigEndian.Uint32(data[8:]) - 1
	return a, true
}

// parseQuotedSYN reads the start of our own segment, as an ICMP error quotes it.
func parseQuotedSYN(data, extendedError []byte, destination netip.Addr) (a answer, ok bool) {
	if len(data) < 8 || len(extendedError) < 4 {
		return a, false
	}
	a.port, a.peer = binary.BigEndian.Uint16(data), netip.AddrPortFrom(destination, binary.BigEndian.Uint16(data[2:]))
	a.sequence, a.errno = binary.BigEndian.Uint32(data[4:]), unix.Errno(binary.NativeEndian.Uint32(extendedError))
	// As for a connect, every error ends the attempt but a hint about the path's MTU.
	return a, a.errno != 0 && a.errno != unix.EMSGSIZE
}
