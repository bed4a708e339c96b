package files

import (
	"errors"
	"syscall"

	"github.com/fsnotify/fsnotify"
)

// notifier is inotify, or if the node has none to spare, the reason why not.
type notifier struct {
	watcher *fsnotify.Watcher
	err     error
	events  <-chan fsnotify.Event
	// lost receives when events may have been lost, as when the kernel's queue overflows.
	lost chan struct{}
}

func startNotifier() *notifier {
	watcher, err := fsnotify.NewWatcher()
	if errors.Is(err, syscall.EMFILE) {
		return &notifier{err: errors.New("fs.inotify.max_user_instances or the limit on open files is used up")}
	} else if err != nil {
		return &notifier{err: err}
	}
	n := &notifier{watcher: watcher, events: watcher.Events, lost: make(chan struct{}, 1)}
	// fsnotify sends some errors while it holds the lock that Add and Remove
	// need, so the goroutine that calls those cannot be the one that receives.
	go func() {
		for range watcher.Errors {
			select {
			case n.lost <- struct{}{}:
			default:
			}
		}
	}()
	return n
}

func (n *notifier) add(directory string) error {
	if n.err != nil {
		return n.err
	}
	err := n.watcher.Add(directory)
	if errors.Is(err, syscall.ENOSPC) {
		return errors.New("fs.inotify.max_user_watches is used up")
	}
	return err
}

// remove reports whether there was a watch. That of a deleted directory has gone with it.
func (n *notifier) remove(directory string) bool {
	return n.err == nil && n.watcher.Remove(directory) == nil
}

func (n *notifier) close() {
	if n.err == nil {
		_ = n.watcher.Close()
	}
}
