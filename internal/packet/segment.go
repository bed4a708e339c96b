package packet

import (
	"encoding/binary"
	"net/netip"
)

const (
	ethernetSize = 14
	ipv4Size     = 20
	ipv6Size     = 40
	tcpSize      = 20
	protocolTCP  = 6
	hopLimit     = 64

	flagFIN = 0x01
	flagSYN = 0x02
	flagRST = 0x04
	flagPSH = 0x08
	flagACK = 0x10
	flagURG = 0x20

	optionEnd = 0
	optionNop = 1
	optionMSS = 2
	// defaultMSS applies to a peer that names none.
	defaultMSS = 536
)

// A segment is TCP in an IP packet.
type segment struct {
	source, destination netip.AddrPort
	sequence, ack       uint32
	flags               uint8
	window              uint16
	mss                 uint16 // of a SYN
	payload             []byte
}

// parseSegment reads a whole IP packet that has no fragments, options or extension headers.
// It checks the TCP checksum unless a device has vouched for it.
func parseSegment(data []byte, isVouched bool) (s segment, ok bool) {
	addresses, tcp := splitPacket(data)
	if len(tcp) < tcpSize {
		return s, false
	}
	headerSize := int(tcp[12]>>4) * 4
	if headerSize < tcpSize || headerSize > len(tcp) || !isVouched && Checksum(addresses, tcp) != 0 {
		return s, false
	}
	source, _ := netip.AddrFromSlice(addresses[:len(addresses)/2])
	destination, _ := netip.AddrFromSlice(addresses[len(addresses)/2:])
	s = segment{
		source:      netip.AddrPortFrom(source, binary.BigEndian.Uint16(tcp)),
		destination: netip.AddrPortFrom(destination, binary.BigEndian.Uint16(tcp[2:])),
		sequence:    binary.BigEndian.Uint32(tcp[4:]),
		ack:         binary.BigEndian.Uint32(tcp[8:]),
		flags:       tcp[13],
		window:      binary.BigEndian.Uint16(tcp[14:]),
		payload:     tcp[headerSize:],
	}
	if s.flags&flagSYN != 0 {
		s.mss = findMSS(tcp[tcpSize:headerSize])
	}
	return s, true
}

// splitPacket returns nothing for a packet that is not plainly TCP. A link's padding is cut off.
func splitPacket(data []byte) (addresses, tcp []byte) {
	const isFragment = 0x3fff
	switch {
	case len(data) >= ipv4Size && data[0] == 0x45:
		size := int(binary.BigEndian.Uint16(data[2:]))
		if ipv4Size <= size && size <= len(data) && data[9] == protocolTCP &&
			binary.BigEndian.Uint16(data[6:])&isFragment == 0 && fold(sum(data[:ipv4Size])) == 0 {
			return data[12:ipv4Size], data[ipv4Size:size]
		}
	case len(data) >= ipv6Size && data[0]>>4 == 6:
		if size := ipv6Size + int(binary.BigEndian.Uint16(data[4:])); size <= len(data) && data[6] == protocolTCP {
			return data[8:ipv6Size], data[ipv6Size:size]
		}
	}
	return nil, nil
}

func findMSS(options []byte) uint16 {
	for len(options) >= 4 && options[0] != optionEnd {
		switch size := int(options[1]); {
		case options[0] == optionNop:
			options = options[1:]
		case size < 2 || size > len(options):
			return defaultMSS
		case options[0] == optionMSS && size == 4:
			return binary.BigEndian.Uint16(options[2:])
		default:
			options = options[size:]
		}
	}
	return defaultMSS
}

// appendTo appends the segment as an IP packet.
func (s *segment) appendTo(data []byte) []byte {
	headerSize := tcpSize
	if s.flags&flagSYN != 0 {
		headerSize += 4
	}
	size, start := headerSize+len(s.payload), len(data)
	if s.source.Addr().Is4() {
		const dontFragment = 0x40
		data = append(data, 0x45, 0, byte((ipv4Size+size)>>8), byte(ipv4Size+size), 0, 0, dontFragment, 0, hopLimit, protocolTCP, 0, 0)
	} else {
		data = append(data, 0x60, 0, 0, 0, byte(size>>8), byte(size), protocolTCP, hopLimit)
	}
	addressesAt := len(data)
	data = appendAddress(appendAddress(data, s.source.Addr()), s.destination.Addr())
	tcpAt := len(data)
	if s.source.Addr().Is4() {
		binary.BigEndian.PutUint16(data[start+10:], fold(sum(data[start:])))
	}
	data = binary.BigEndian.AppendUint16(data, s.source.Port())
	data = binary.BigEndian.AppendUint16(data, s.destination.Port())
	data = binary.BigEndian.AppendUint32(data, s.sequence)
	data = binary.BigEndian.AppendUint32(data, s.ack)
	data = append(data, byte(headerSize/4<<4), s.flags, byte(s.window>>8), byte(s.window), 0, 0, 0, 0)
	if s.flags&flagSYN != 0 {
		data = append(data, optionMSS, 4, byte(s.mss>>8), byte(s.mss))
	}
	data = append(data, s.payload...)
	binary.BigEndian.PutUint16(data[tcpAt+16:], Checksum(data[addressesAt:tcpAt], data[tcpAt:]))
	return data
}

func appendAddress(data []byte, addr netip.Addr) []byte {
	all := addr.As16()
	return append(data, all[len(all)-addr.BitLen()/8:]...)
}

// Checksum is that of a TCP segment between two addresses. It is zero if the segment holds the right one.
func Checksum(addresses, tcp []byte) uint16 {
	return fold(sum(addresses) + protocolTCP + uint64(len(tcp)) + sum(tcp))
}

func sum(data []byte) (total uint64) {
	for ; len(data) >= 4; data = data[4:] {
		total += uint64(binary.BigEndian.Uint32(data))
	}
	for i, b := range data {
		total += uint64(b) << (24 - 8*i)
	}
	return total
}

func fold(total uint64) uint16 {
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return ^uint16(total)
}
