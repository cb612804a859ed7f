about="$(cut -d '"' -f 4)"
echo "$1 $about" >>../effects
if [ "$about" = killed ]; then sleep "${HOLD_S:-0}"; fi
