// Run each job on standard input, and print the error it returns.
package main

import (
	"bufio"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib"
)

func post(url string, timeout time.Duration) error {
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: timeout}).DialContext}
	client := http.Client{Transport: transport, Timeout: 2 * timeout}
	response, err := client.Post(url+"/v2/shipments", "application/json", strings.NewReader("{}"))
	if err == nil {
		_, err = io.ReadAll(response.Body)
	}
	return err
}

func execute(address, statements string) (err error) {
	db, _ := sql.Open("pgx", "postgres://app:secret@"+address+"/shop?sslmode=disable")
	defer db.Close()
	connection, err := db.Conn(context.Background())
	if err != nil {
		return err
	}
	defer connection.Close()
	for statement := range strings.SplitSeq(statements, "; ") {
		if _, err = connection.ExecContext(context.Background(), statement); err != nil {
			break
		}
	}
	return err
}

func call(client, url string, timeout time.Duration, argument string) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = value.(error)
		}
	}()
	_, address, _ := strings.Cut(url, "//")
	switch client {
	case "http":
		err = post(url, timeout)
	case "pgx":
		err = execute(address, argument)
	case "dns":
		dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", address) }
		_, err = (&net.Resolver{PreferGo: true, Dial: dial}).LookupHost(context.Background(), "billing.example.")
	case "json":
		err = json.Unmarshal([]byte(argument), &struct{ Quantity int }{})
	case "strconv":
		_, err = strconv.Atoi(argument)
	case "panic":
		_ = any(strings.Fields(argument)[1]).(int)
	}
	return err
}

func describe(err error) map[string]any {
	fields := map[string]any{"type": fmt.Sprintf("%T", err), "message": err.Error()}
	if refusal, ok := err.(*pgconn.PgError); ok {
		fields["code"] = refusal.Code
	}
	if cause := errors.Unwrap(err); cause != nil {
		fields["cause"] = describe(cause)
	}
	return fields
}

func main() {
	os.Setenv("SSL_CERT_FILE", "ca.pem")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		job, caught := strings.Split(input.Text(), "\t"), map[string]any{}
		timeout, _ := time.ParseDuration(job[2] + "ms")
		if err := call(job[0], job[1], timeout, job[3]); err != nil {
			caught = map[string]any{"error": describe(err), "text": err.Error()}
		}
		json.NewEncoder(os.Stdout).Encode(caught)
	}
}
