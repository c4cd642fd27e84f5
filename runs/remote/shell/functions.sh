# The host's side of the shell transport. Each new shell is sent these functions, and then one
# `ask` for each request. Nothing is saved on the host.
#
# Keep to POSIX sh, and to options that both BusyBox and GNU coreutils have. Every path that the
# functions get starts with / or ./, so no program takes one for an option.

exec 2>/dev/null
cd || cd /
home=$(pwd -P)
head=$(command -v head)
own_locale=${LC_ALL-}
export LC_ALL=C QUOTING_STYLE=literal
# In the order of `Status` in replies.py.
fields='%f %s %Y %u %g %Z %d %i %b'

# greet MARK: names the programs that the host lacks, between two marks.
greet() {
  printf '<%s>' "$1"
  for program in base64 cat chgrp chmod chown dd env find head md5sum mv readlink rm setsid sleep \
    stat; do
    command -v $program >/dev/null || printf '%s,' $program
  done
  printf '<%s:0:0->\n' "$1"
}

# ask MARK SCRIPT [CHECKSUM]: runs the script, and prints its output and then its errors, in base64.
# The length and the checksum follow. That checksum covers the script too, so a damaged request is
# also noticed. Errors are kept apart because a program that succeeds may warn, as of LD_PRELOAD.
ask() {
  mark=$1
  [ -z "${3-}" ] || [ "$(printf %s "$2" | md5sum)" = "$3  -" ] || exit
  {
    reply=$(
      { errors=$(eval "$2" </dev/null 2>&1 >&8 8>&-); printf '%s\n' "$errors"; } 8>&1 | base64
    )
  } 9>&1
  printf '<%s>\n%s\n<%s:%s:' "$mark" "$reply" "$mark" "${#reply}"
  printf %s%s "$2" "$reply" | md5sum
  echo '>'
  reply=
}

# Ends one command's output with its exit status, and its errors with a 0.
end() {
  printf '%s %s\n' "$mark" "$?"
  printf '%s 0\n' "$mark" >&2
}

# Shows that a long request is still being worked on. The reply itself comes only at its end.
alive() {
  printf ' ' >&9
}

# Prints what changes when the machine or the container restarts, or is another one.
identify() {
  dd if=/proc/self/fd/0 iflag=skip_bytes,fullblock status=none </proc/self/stat >/dev/null &&
    stat -c %s / >/dev/null || return
  cat /proc/sys/kernel/hostname /proc/sys/kernel/random/boot_id
  read -r first </proc/1/stat && set -- ${first##*)} && echo "${20}"
  return 0
}

# look FILE...: notes the status of all these files with one process, for `get`.
look() {
  for file; do
    # NFS checks its cache only when a file is opened.
    [ -f "$file" ] && opens "$file"
  done
  seen=$(stat -L -c "$mark$fields %n$mark" "$@")
}

# span OFFSET BLOCK_BYTES BLOCKS: prints part of the file that is open as standard input.
span() {
  skip=$1
  if [ "$skip" -lt 0 ]; then
    size=$(stat -L -c %s /proc/self/fd/0) || return
    skip=$((size + skip > 0 ? size + skip : 0))
  fi
  # Opened by this path, the same file has a position of its own.
  dd if=/proc/self/fd/0 skip="$skip" bs="$2" count="$3" iflag=skip_bytes,fullblock status=none
}

# get FILE STATUS [OFFSET BLOCK_BYTES BLOCKS]...: prints the spans and then the status, all from one
# opening of the file. It prints nothing, and starts no process, if `look` saw the given status.
get() {
  file=$1
  case ${seen-} in *"$mark$2 $file$mark"*) return 0 ;; esac
  shift 2
  # Opening a pipe would block, and would wake a program that waits to write to it.
  if [ -e "$file" ] && ! [ -f "$file" ]; then
    describe "$file"
    return
  fi
  {
    alive
    while [ $# -gt 0 ]; do
      span "$1" "$2" "$3" || return
      printf %s/ "$mark"
      shift 3
    done
    describe /proc/self/fd/0
  } <"$file"
}

opens() {
  true <"$1"
}

# heads BYTES [/proc/self/environ FILE]...: prints the start of many files with one process. That
# process's environment holds only the mark and an equals sign, so printing it separates the files.
heads() {
  env -i "$mark/=" "$head" -q -c "$@"
}

describe() {
  stat -L -c "$fields" "$1"
}

# describe_each [-L] PATH...: the status, the path and a link's target, of those that exist.
describe_each() {
  stat -c "$fields$mark/%n$mark/%N$mark/" "$@"
}

# names FOLDER BYTES: the start of the list of its entries.
names() {
  opens "$1/." || return
  alive
  (cd -P "$1" && exec find . -mindepth 1 -maxdepth 1 -print0) | head -c "$2"
}

# resolve PATH: follows each link, also where the rest of the path does not exist.
resolve() {
  case $1 in /*) rest=$1 ;; *) rest=$home/$1 ;; esac
  real= links=0
  while [ -n "$rest" ]; do
    part=${rest%%/*}
    case $rest in */*) rest=${rest#*/} ;; *) rest= ;; esac
    case $part in
      '' | .) continue ;;
      ..) real=${real%/*}; continue ;;
    esac
    if ! [ -h "$real/$part" ]; then
      real=$real/$part
    elif [ $((links += 1)) -gt 40 ]; then
      echo 'too many levels of symbolic links' >&2
      return 1
    else
      # The slash also keeps a line break at the end of the target.
      target=$(readlink -nv "$real/$part" && echo /) || return
      case $target in /*) real= ;; esac
      rest=$target$rest
    fi
  done
  printf %s "${real:-/}"
}

is_link() {
  ! [ -h "$1" ] || printf yes
}

# create FILE BASE64 [USER GROUP]: writes a new file and prints its status. With an owner, the file
# is private until `set_mode`.
create() (
  if [ -e "$1" ] || [ -h "$1" ]; then
    echo 'file exists' >&2
    exit 1
  fi
  [ $# = 2 ] || umask 077
  set -C
  {
    if ! printf %s "$2" | base64 -d 2>/dev/null | dd bs=65536 conv=fsync status=none >&3; then
      rm -f "$1" 2>/dev/null
      exit 1
    fi
    # Two calls, since an account that may not give the file away may still set its group.
    [ $# = 2 ] || { chgrp "$4" /proc/self/fd/3; chown "$3:$4" /proc/self/fd/3; }
    describe /proc/self/fd/3
  } 3>"$1"
)

# set_mode FILE INODE MODE: prints the file's status afterwards.
set_mode() {
  {
    if [ "$(stat -L -c %i /proc/self/fd/0)" != "$2" ]; then
      echo 'another program replaced it' >&2
      return 1
    fi
    # Some file systems rewrite the access control list whenever the mode is set.
    [ "$(stat -L -c %a /proc/self/fd/0)" = "$3" ] || chmod "$3" /proc/self/fd/0
    describe /proc/self/fd/0
  } <"$1"
}

# replace SOURCE TARGET: returns 3 for two folders, since `mv` copies from one mount to another.
replace() {
  if [ -d "$2" ]; then
    echo 'it is a folder' >&2
    return 1
  fi
  [ "${1%/*}/" -ef "${2%/*}/" ] || return 3
  mv -f "$1" "$2"
}

# run SECONDS COMMAND BYTES: prints the start of the command's output, and then its exit status,
# after the word "late" if it had to be ended. The command has no terminal, and outlives this one.
run() {
  unset LC_ALL QUOTING_STYLE
  [ -z "$own_locale" ] || export LC_ALL="$own_locale"
  {
    outcome=$(
      exec 3>&1
      { setsid sh -c "echo \$\$; exec 2>&1
$2" 3>&- 4>&- 9>&-; echo $? >&3; } |
        sh -c "$copy_for" sh "$1" | { head -c "$3"; cat >/dev/null; } >&4
    )
  } 4>&1
  printf %s/%s "$mark" "$outcome"
}

# A script that reads a command's pid, and copies its output until that ends or $1 seconds are up.
# BusyBox's `timeout` would leave a zombie each time in a container whose first process reaps none.
# It is no function, since bash crashes on `5<&0` in one while it reads its commands from there.
copy_for='
  read -r pid
  exec 5<&0
  cat <&5 &
  copier=$!
  (
    trap "kill -9 \$!; wait; exit" TERM
    sleep "$1" &
    wait
    # It may have exited and left a background child holding the pipe.
    kill -0 "$pid" && echo late >&3 && kill -9 "-$pid"
    kill $copier
  ) >/dev/null &
  timer=$!
  wait $copier
  kill $timer
  wait
'
