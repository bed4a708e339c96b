package bpf

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Socket is one TCP socket.
type Socket struct {
	Peer      netip.AddrPort
	LocalPort uint16
	State     uint8 // the kernel's number, such as unix.BPF_TCP_TIME_WAIT
}

// socketRecordSize is the size of struct socket_record.
const socketRecordSize = 24

// Sockets streams the listening and connected TCP sockets of the calling
// thread's network namespace, listeners first.
func (s *Set) Sockets(visit func(Socket)) error {
	if err := s.missing[Census]; err != nil {
		return err
	}
	stream, err := s.census.Open()
	if err != nil {
		return fmt.Errorf("start the census: %w", err)
	}
	defer func() { _ = stream.Close() }() // only read from

	records := bufio.NewReaderSize(persistentReader{stream}, 32<<10)
	var record [socketRecordSize]byte
	for {
		if _, err := io.ReadFull(records, record[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read the census: %w", err)
		}
		visit(decodeSocket(&record))
	}
}

func decodeSocket(record *[socketRecordSize]byte) Socket {
	address := netip.AddrFrom16([16]byte(record[:16])).Unmap()
	return Socket{
		Peer:      netip.AddrPortFrom(address, binary.LittleEndian.Uint16(record[16:])),
		LocalPort: binary.LittleEndian.Uint16(record[18:]),
		State:     record[20],
	}
}

// persistentReader reads on after EAGAIN, which an iterator returns when it
// pauses without output.
type persistentReader struct{ io.Reader }

func (r persistentReader) Read(buffer []byte) (int, error) {
	for {
		if n, err := r.Reader.Read(buffer); !errors.Is(err, unix.EAGAIN) {
			return n, err
		}
	}
}
