package usher

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	addressesRemembered = 256
	probeTimeout        = 2 * time.Second
	// A server that dies hangs up too, but then refuses connections.
	hangUpsThatTell = 3
	// Longer than the pause between connections. An older mistake is of a server that has gone.
	mistakeLasts = 4 * time.Second
)

type bearer struct {
	token       string
	isPlaintext bool
}

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + b.token}, nil
}

func (b bearer) RequireTransportSecurity() bool { return !b.isPlaintext }

func loadFolder(dir string) (*tls.Config, error) {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	if err != nil {
		return nil, err
	}
	if !config.RootCAs.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("ca.crt in %s holds no certificate in PEM", dir)
	}
	if _, err := os.Stat(filepath.Join(dir, "tls.crt")); errors.Is(err, fs.ErrNotExist) {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

// handshakes secures each connection, and learns whether it fails for a mistake that waiting will not mend.
type handshakes struct {
	// As of the start. It only answers gRPC's questions about the protocol.
	credentials.TransportCredentials
	dir, serverName string

	mu sync.Mutex
	// The last that could be read. It is nil for plaintext.
	config *tls.Config
	// By address.
	findings map[string]finding
	// Some server has accepted this client. A hang-up is then more likely a proxy's, whose backend is away.
	wasAccepted bool
}

type finding struct {
	// Empty for a server that has answered.
	mistake string
	hangUps int
	at      time.Time
}

func newHandshakes(given Config) (*handshakes, error) {
	h := &handshakes{dir: given.TLSDir, serverName: given.ServerName, config: given.TLS, findings: map[string]finding{}}
	hasDir, hasTLS := given.TLSDir != "", given.TLS != nil
	if hasDir && hasTLS || given.Plaintext == (hasDir || hasTLS) {
		return nil, errors.New("set exactly one of TLSDir, TLS and Plaintext")
	}
	if hasDir {
		var err error
		if h.config, err = loadFolder(h.dir); err != nil {
			return nil, err
		}
	}
	if hasTLS && h.serverName == "" {
		h.serverName = given.TLS.ServerName
	}
	h.TransportCredentials = securityFor(h.config)
	return h, nil
}

func securityFor(config *tls.Config) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}

func (h *handshakes) Clone() credentials.TransportCredentials { return h }

func (h *handshakes) currentConfig() *tls.Config {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dir != "" {
		// Files in mid-rotation are read again for the next connection.
		if config, err := loadFolder(h.dir); err == nil {
			h.config = config
		}
	}
	return h.config
}

func (h *handshakes) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config, address := h.currentConfig(), raw.RemoteAddr().String()
	if h.serverName != "" {
		authority = h.serverName
	}
	conn, info, err := securityFor(config).ClientHandshake(ctx, authority, raw)
	if err != nil {
		h.note(address, mistakeOfServer(err), false)
		return nil, nil, err
	}
	return &heardConn{Conn: conn, heard: func(hasSpoken bool) {
		if hasSpoken {
			h.accepted(address)
		} else {
			h.note(address, mistakeOfClient(config, address), true)
		}
	}}, info, nil
}

func (h *handshakes) accepted(address string) {
	h.note(address, "", false)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.wasAccepted = true
}

func (h *handshakes) note(address, mistake string, isHangUp bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.findings) > addressesRemembered {
		clear(h.findings)
	}
	latest := finding{mistake: mistake, at: time.Now()}
	if isHangUp {
		latest.hangUps = h.findings[address].hangUps + 1
	}
	h.findings[address] = latest
}

// mistake names one, if there is any, and says whether every address certainly has one.
func (h *handshakes) mistake() (mistake string, isEverywhere bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	isEverywhere = len(h.findings) > 0
	for address, each := range h.findings {
		isCurrent := each.mistake != "" && time.Since(each.at) < mistakeLasts
		if isCurrent {
			mistake = address + ": " + each.mistake
		}
		isCertain := each.hangUps == 0 || each.hangUps >= hangUpsThatTell && !h.wasAccepted
		isEverywhere = isEverywhere && isCurrent && isCertain
	}
	return mistake, isEverywhere
}

func mistakeOfServer(err error) string {
	switch {
	case errors.As(err, &tls.RecordHeaderError{}):
		return "the server does not use TLS, and this client does"
	case errors.As(err, &x509.HostnameError{}):
		return "the server's certificate is for other names. Dial one of them, or set ServerName: " + err.Error()
	case errors.As(err, &x509.UnknownAuthorityError{}):
		return "the server's certificate is not from a CA that this client trusts"
	case errors.As(err, &x509.CertificateInvalidError{}):
		return "the server's certificate is not valid: " + err.Error()
	}
	return ""
}

// mistakeOfClient tells why a server hung up without a word. Usher does that to a client that it refuses.
func mistakeOfClient(config *tls.Config, address string) string {
	switch {
	case config == nil:
		// Nothing is sent on this connection, so it does not matter who answers.
		probe, err := tls.DialWithDialer(&net.Dialer{Timeout: probeTimeout}, "tcp", address, &tls.Config{InsecureSkipVerify: true})
		if err != nil {
			return ""
		}
		probe.Close()
		return "the server uses TLS, and this client does not"
	case len(config.Certificates) == 0 && config.GetClientCertificate == nil:
		return "the server demands a client certificate. If this client has a token, the client policy has none"
	}
	return "the server refused the client certificate: it has expired, or is not from a CA in CLIENT_CA_DIR. The server's log says why"
}

// heardConn tells, once, whether the server spoke or hung up.
type heardConn struct {
	net.Conn
	heard   func(hasSpoken bool)
	isKnown atomic.Bool
}

func (c *heardConn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	isOwnDoing := errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded)
	if (count > 0 || err != nil && !isOwnDoing) && !c.isKnown.Swap(true) {
		c.heard(count > 0)
	}
	return count, err
}

func (c *heardConn) Write(buffer []byte) (int, error) {
	count, err := c.Conn.Write(buffer)
	if err != nil && !errors.Is(err, net.ErrClosed) && !c.isKnown.Swap(true) {
		c.heard(false)
	}
	return count, err
}
