# Runs the shell commands $(test) in an empty folder that stands for a machine. There, `start [INSTANCE]` starts $(unit),
# whose program is $(script); `put FILE TEXT` writes a file; and `holds FILE WORDS` checks one.
- script: |
    cd "$TMPDIR"
    cat >unit <<'END OF UNIT'
    $(unit)
    END OF UNIT
    cat >script <<'END OF SCRIPT'
    $(script)
    END OF SCRIPT
    bash -n script

    # A script that names any of the system's folders without ROOT before it would act on this machine.
    grep -qF '${ROOT:-}/' script
    if sed -e 's/^ *#.*//' -e 's|${ROOT:-}/[a-z]*||g' script | grep -Ew '/(sys|proc|etc|run|var|usr)'; then
      echo "these lines reach outside ROOT, so the script was not run"
      exit 1
    fi

    mkdir machine
    cd machine
    start() {
      arguments=`sed -n "s|^ExecStart=/usr/local/bin/[a-z-]*\.sh||p" ../unit | sed "s/%i/$1/"`
      env ROOT="$PWD" `sed -n 's/^Environment=//p' ../unit` bash ../script $arguments
    }
    put() { mkdir -p "${1%/*}" && printf "$2" >"$1"; }
    holds() { found=`xargs <"$1"`; [ "$found" = "$2" ] || { echo "$1 holds '$found', not '$2'"; exit 1; }; }
    $(test)
