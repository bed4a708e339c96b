// Package target is the server that benchmarks probe. It answers any request
// with 200 and closes first, as a web server does. One epoll loop serves all
// connections, so that it costs less than any prober.
package target
