package socket

import (
	"golang.org/x/sys/unix"
)

// IsSending reports that the peer has yet to acknowledge something, which a reset would now lose.
func (c *conn) IsSending() (sending bool, err error) {
	err = c.raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		sending = err == nil && info.State != unix.BPF_TCP_CLOSE && (info.Unacked > 0 || info.Notsent_bytes > 0)
	})
	return sending, err
}
