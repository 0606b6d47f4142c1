package function

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamd/streamd/sql/internal/expr"
)

// aesCipher is the key, the mode and the padding of one row. A ciphertext starts with its initialisation vector.
type aesCipher struct {
	block  cipher.Block
	gcm    cipher.AEAD // nil in the other modes
	ivSize int
}

func newAESCipher(f *expr.Frame, row int, associated []byte) (c aesCipher, err error) {
	key := f.Args[1].Bytes(row)
	c.block, err = aes.NewCipher(key)
	if err != nil {
		return c, fmt.Errorf("a key has 16, 24 or 32 bytes, not %d", len(key))
	}
	mode, padding := textArg(f, 2, row, "GCM"), textArg(f, 3, row, "DEFAULT")
	switch strings.ToUpper(string(mode) + " " + string(padding)) {
	case "GCM DEFAULT", "GCM NONE":
		c.gcm, err = cipher.NewGCM(c.block)
		c.ivSize = 12
		return c, err
	case "CBC DEFAULT", "CBC PKCS":
		c.ivSize = aes.BlockSize
	case "ECB DEFAULT", "ECB PKCS":
	default:
		return c, errors.New("the mode and the padding must be GCM and NONE, CBC and PKCS, or ECB and PKCS")
	}
	if len(associated) > 0 {
		return c, errors.New("only GCM takes associated data")
	}
	return c, nil
}

// freshIV returns an initialisation vector. A task that runs again must get the same one, so it is an HMAC, under the key, of the
// task's random generator and all that is encrypted. It cannot be predicted, and differs for different texts.
func freshIV(f *expr.Frame, row int, associated []byte) []byte {
	mac := hmac.New(sha256.New, f.Args[1].Bytes(row))
	head := binary.LittleEndian.AppendUint64(nil, generatorOf(f, len(f.Args)).Uint64())
	mac.Write(binary.LittleEndian.AppendUint64(head, uint64(len(associated))))
	mac.Write(associated)
	mac.Write(f.Args[0].Bytes(row))
	return mac.Sum(nil)
}

func aesEncrypt(f *expr.Frame, row int) error {
	plain, iv, associated := f.Args[0].Bytes(row), textArg(f, 4, row, ""), textArg(f, 5, row, "")
	c, err := newAESCipher(f, row, associated)
	switch {
	case err != nil:
		return err
	case len(iv) == 0:
		iv = freshIV(f, row, associated)[:c.ivSize]
	case len(iv) != c.ivSize:
		return fmt.Errorf("this mode takes an initialisation vector of %d bytes, not %d", c.ivSize, len(iv))
	}
	data := f.Out.Data
	data = append(data, iv...)
	if c.gcm != nil {
		return putData(f, c.gcm.Seal(data, iv, plain, associated))
	}
	start, padding := len(data), aes.BlockSize-len(plain)%aes.BlockSize
	data = append(append(data, plain...), bytes.Repeat([]byte{byte(padding)}, padding)...)
	c.inPlace(data[start:], iv, cipher.NewCBCEncrypter, c.block.Encrypt)
	return putData(f, data)
}

// inPlace runs CBC, or ECB if there is no initialisation vector.
func (c aesCipher) inPlace(blocks, iv []byte, cbc func(cipher.Block, []byte) cipher.BlockMode, ecb func(dst, src []byte)) {
	if len(iv) > 0 {
		cbc(c.block, iv).CryptBlocks(blocks, blocks)
		return
	}
	for block := range slices.Chunk(blocks, aes.BlockSize) {
		ecb(block, block)
	}
}

var errNotDecrypted = errors.New("the value was not encrypted with this key and mode")

func aesDecrypt(f *expr.Frame, row int) error {
	sealed, associated := f.Args[0].Bytes(row), textArg(f, 4, row, "")
	c, err := newAESCipher(f, row, associated)
	if err != nil {
		return err
	}
	if len(sealed) < c.ivSize+aes.BlockSize || c.gcm == nil && len(sealed)%aes.BlockSize != 0 {
		return errNotDecrypted
	}
	iv, sealed := sealed[:c.ivSize], sealed[c.ivSize:]
	if c.gcm != nil {
		data, err := c.gcm.Open(f.Out.Data, iv, sealed, associated)
		if err != nil {
			return errNotDecrypted
		}
		return putData(f, data)
	}
	data := f.Out.Data
	data = append(data, sealed...)
	c.inPlace(data[len(f.Out.Data):], iv, cipher.NewCBCDecrypter, c.block.Decrypt)
	last := data[len(data)-1:]
	if padding := int(last[0]); 0 < padding && padding <= aes.BlockSize && bytes.Count(data[len(data)-padding:], last) == padding {
		return putData(f, data[:len(data)-padding])
	}
	return errNotDecrypted
}
