package socket_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/nolinger/nolinger/socket"
)

// An HTTP client whose connections leave no TIME_WAIT socket and reuse their conntrack entries.
func ExampleDialer() {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()

	dialer, err := socket.NewDialer(socket.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer dialer.Close()
	client := http.Client{Transport: &http.Transport{DialContext: dialer.DialContext}}
	defer client.CloseIdleConnections()

	response, err := client.Head(server.URL)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output: 404 Not Found
}
