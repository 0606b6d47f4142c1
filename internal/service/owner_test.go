package service

import (
	"net"
	"os"
	"os/exec"
	"testing"
)

func TestLsofSaysWhoseAConnectionIs(t *testing.T) {
	if _, err := exec.LookPath("lsof"); err != nil {
		t.Skip("needs lsof")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	accepted, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer accepted.Close()
	client, server, user := endOf(conn.LocalAddr()), endOf(conn.RemoteAddr()), os.Geteuid()
	if !ownedByLsof(client, server, user) || ownedByLsof(client, server, user+1) {
		t.Error("the connection is not this user's alone")
	}
	if conn.Close(); ownedByLsof(client, server, user) {
		t.Error("the server's end passed for the client's")
	}
}
