package shield

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"runtime/debug"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/nolinger/nolinger/internal/kernel/netns"
	"github.com/nolinger/nolinger/internal/ports"
)

// programs is the loaded eBPF programs, attached to nothing.
type programs struct {
	bpfObjects
	// rings is the memory of that map, so both sides use atomic operations on it.
	rings   []bpfRing
	memory  []byte
	records *ringbuf.Reader
	// arrivals is the same buffer in Go's poller. The reader waits in a system
	// call, and each such wait wakes the runtime's monitor dozens of times.
	arrivals *os.File
}

// loadPrograms leaves steering out of them if the block is zero.
func loadPrograms(block ports.Range) (_ *programs, err error) {
	defer debug.FreeOSMemory() // loading parses the kernel's types, which is megabytes
	spec, err := loadBpf()
	if err != nil {
		return nil, err
	}
	if err := configure(spec, block); err != nil {
		return nil, err
	}
	p := new(programs)
	if err := spec.LoadAndAssign(&p.bpfObjects, &ebpf.CollectionOptions{Cache: btf.NewCache()}); errors.Is(err, unix.EPERM) {
		// The library's text blames RLIMIT_MEMLOCK, which no supported kernel applies.
		return nil, unix.EPERM
	} else if err != nil {
		return nil, err
	}
	count := int(p.Rings.MaxEntries())
	if p.memory, err = unix.Mmap(p.Rings.FD(), 0, count*int(p.Rings.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return nil, errors.Join(os.NewSyscallError("mmap", err), p.Close())
	}
	p.rings = unsafe.Slice((*bpfRing)(unsafe.Pointer(&p.memory[0])), count)
	if p.records, err = ringbuf.NewReader(p.Records); err != nil {
		return nil, errors.Join(err, unix.Munmap(p.memory), p.Close())
	}
	if p.arrivals, err = pollable(p.Records); err != nil {
		return nil, errors.Join(err, p.records.Close(), unix.Munmap(p.memory), p.Close())
	}
	p.records.SetDeadline(time.Now()) // so it never waits
	return p, nil
}

func pollable(m *ebpf.Map) (*os.File, error) {
	if err := unix.SetNonblock(m.FD(), true); err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	fd, err := unix.FcntlInt(uintptr(m.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return os.NewFile(uintptr(fd), "ring buffer"), nil
}

func configure(spec *ebpf.CollectionSpec, block ports.Range) error {
	namespace, err := netns.Cookie()
	if err != nil {
		return err
	}
	var jiffy unix.Timespec // the coarse clock moves once a jiffy
	if err := unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &jiffy); err != nil {
		return fmt.Errorf("find the kernel's tick: %w", err)
	}
	size := uint32(0)
	if block != (ports.Range{}) {
		size = uint32(block.Size())
	}
	return errors.Join(
		spec.Variables[bpfVarHomeNetns].Set(namespace),
		spec.Variables[bpfVarProbeLinger].Set(uint64(math.Round(1e9/float64(jiffy.Nano())))),
		spec.Variables[bpfVarBlockLow].Set(uint32(block.Low)),
		spec.Variables[bpfVarBlockSize].Set(size),
	)
}

func (p *programs) close() error {
	return errors.Join(p.arrivals.Close(), p.records.Close(), unix.Munmap(p.memory), p.Close())
}

// read waits for a record until the deadline, and reports whether one came.
func (p *programs) read(record *bpfRecord, buffer *ringbuf.Record, deadline time.Time) (bool, error) {
	err := p.awaitRecord(deadline)
	if err == nil {
		err = p.records.ReadInto(buffer)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, ringbuf.ErrFlushed) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	_, err = binary.Decode(buffer.RawSample, binary.NativeEndian, record)
	return err == nil, err
}

func (p *programs) awaitRecord(deadline time.Time) error {
	if p.records.AvailableBytes() > 0 {
		return nil
	}
	raw, err := p.arrivals.SyscallConn()
	if err != nil {
		return err
	}
	if err := p.arrivals.SetReadDeadline(deadline); err != nil {
		return err
	}
	return raw.Read(func(uintptr) bool { return p.records.AvailableBytes() > 0 })
}

// monotonic is the programs' clock.
func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it fails only for an unknown clock
	return time.Duration(now.Nano())
}

func endpointOf(address netip.AddrPort) bpfEndpoint {
	bytes, key := address.Addr().As16(), bpfEndpoint{Port: uint32(address.Port())}
	_, _ = binary.Decode(bytes[:], binary.NativeEndian, &key.Address) // the sizes agree
	return key
}

// source is invalid if no SYN was sent.
func (r *bpfRecord) source() netip.Addr {
	if r.Sent == 0 {
		return netip.Addr{}
	}
	var bytes [16]byte
	_, _ = binary.Encode(bytes[:], binary.NativeEndian, r.Source) // the sizes agree
	return netip.AddrFrom16(bytes).Unmap()
}

func (r *bpfRecord) outcome() Outcome {
	switch err := unix.Errno(r.Error); {
	case r.Connected != 0:
		return Connected
	case r.NoPort != 0:
		return NoPort
	case err == unix.ECONNREFUSED:
		return Refused
	case r.Sent != 0 && (err == 0 || err == unix.ETIMEDOUT):
		return Unanswered
	}
	return Unreachable
}

// isInterim tells the report of an overdue connect from that of its end.
func (r *bpfRecord) isInterim() bool { return r.Closed == 0 }

func (r *bpfRecord) wasReset() bool {
	return unix.Errno(r.Error) == unix.ECONNRESET || unix.Errno(r.Error) == unix.EPIPE
}

// sentFINFirst tells that the prober's close came before the target's, or with it.
func (r *bpfRecord) sentFINFirst() bool {
	return r.LastState == unix.BPF_TCP_FIN_WAIT1 || r.LastState == unix.BPF_TCP_FIN_WAIT2 || r.LastState == unix.BPF_TCP_CLOSING
}

func (r *bpfRecord) attempt(now time.Time) Attempt {
	attempt := Attempt{
		Time: now.Add(time.Duration(r.Began) - monotonic()), Outcome: r.outcome(), Steered: r.Port != 0, Reserved: r.Reserved != 0,
		Seconds: time.Duration(r.Closed - r.Began).Seconds(), Retransmissions: r.Retransmissions,
		Requested: r.Requested != 0, Replied: r.Replied != 0,
		Reset: r.wasReset() && (r.LastState == unix.BPF_TCP_ESTABLISHED || r.LastState == unix.BPF_TCP_CLOSE_WAIT),
	}
	if r.Connected != 0 {
		attempt.ConnectSeconds = time.Duration(r.Connected - r.Began).Seconds()
	}
	return attempt
}
